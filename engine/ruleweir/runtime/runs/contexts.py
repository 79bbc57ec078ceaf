"""What an action is told about its run."""

import threading
from collections.abc import Sequence
from copy import deepcopy
from functools import partial

from msgspec.structs import replace

from ruleweir.action import Context, Failure, Result
from ruleweir.language.secrets import unseal
from ruleweir.model import Run, Stage, to_datetime
from ruleweir.rules.datasets import open_dataset
from ruleweir.runtime.workplace import Workplace


def context_for(
    place: Workplace,
    run: Run,
    *,
    repeated: bool,
    failure: Failure | None = None,
    step: str = "",
    behind: bool = False,
    earlier: Sequence[Stage] | None = None,
) -> Context:
    """`earlier` has the stages of the actions before this one. By default, all that are done."""
    done, given, rule = (
        [stage for stage in run.stages if stage.state == "done"],
        run.given,
        place.rule,
    )
    cancelled = threading.Event()
    return Context(
        rule=rule.name,
        stored_as=rule.key,
        clock=place.services.clock,
        run_id=run.id,
        idempotency_key=f"{run.id}-{step or len(done)}" + (f"-{run.part}" if run.part else ""),
        logical_time=to_datetime(run.logical_time),
        state=place.services.store,
        broker=place.services.broker,
        # Copies, since the rule's next run is given the same objects.
        payload=deepcopy(given.part(run.part)),
        properties=deepcopy(given.properties) if given.properties else {},
        events=tuple(replace(event, path=unseal(event.path)) for event in given.events),
        owner=rule.owner,
        callback_reference=rule.callback_reference,
        results=tuple(
            Result(stage.text, data=unseal(stage.data), hands_on=stage.hands_on)
            for stage in (done if earlier is None else earlier)
        ),
        failure=failure,
        open_dataset=partial(open_dataset, place.services.store, place.services.notices, cancelled),
        behind=behind,
        hops=place.hops_of(run),
        settled_until=place.settled_until,
        repeated=repeated,
        cancelled=cancelled,
        notices=place.services.notices.of(run.rule),
    )
