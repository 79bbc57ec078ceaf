"""`CompactAction` and `RetentionAction`, which look after what another rule has written."""

from collections import defaultdict

from pydantic import Field

from ruleweir.action import Action, ActionSettings, Batch, Context, NeedsAttention, Result, example
from ruleweir.language.fields import PositiveDuration, Size
from ruleweir.model import rule_key, to_iso, to_millis

TARGET_SIZE = 128 * 2**20
_USUAL_STEP = 86_400_000
_BELIEVED_AFTER = 600_000


class CompactSettings(ActionSettings):
    """Merge a dataset's small files, in the partitions that fired the run or else in all."""

    model_config = example({"rule": "Orders", "targetSize": "256MiB"})

    rule: str = Field(
        "",
        description="The rule that wrote the files. The default is the one whose partitions fired"
        " the run.",
    )
    target_size: Size = Field(TARGET_SIZE, description="Files are merged up to this size.")


class CompactAction(Action[CompactSettings]):
    Settings = CompactSettings
    splits_by_key = False

    def run(self, context: Context, batch: Batch) -> str:
        named, partitions = self.settings.rule, defaultdict[tuple[str, str], list[str]](list)
        for event in context.events:
            if (
                event.kind == "partition"
                and not event.reported
                and (not named or rule_key(named) in (rule_key(event.program), *event.formerly))
            ):
                partitions[event.program, event.dataset].append(event.partition)
        if not partitions and not named:
            raise NeedsAttention(
                'no partition from a rule fired this run. Name the rule in "rule".'
            )
        texts = []
        for (rule, name), some in (partitions or {(named, ""): []}).items():
            with context.open_dataset(rule, name) as (dataset, its_context):
                size = self.settings.target_size
                texts.append(dataset.compact(its_context, some, size, lambda *_: None))
        return "; ".join(texts)


class RetentionSettings(ActionSettings):
    """Remove a rule's files from the time partitions that ended long ago."""

    model_config = example({"rule": "Orders", "keep": "90d"})

    rule: str = Field(description="The rule that wrote the files.")
    dataset: str = Field("", description="The dataset's name, if the rule writes several.")
    keep: PositiveDuration = Field(
        description="A partition is removed if it ended more than this before the run's logical "
        "time."
    )
    dry_run: bool = Field(False, description="Only say what would be removed.")


class RetentionAction(Action[RetentionSettings]):
    Settings = RetentionSettings
    splits_by_key = False

    def follow_up(self, context: Context) -> None:
        """Note the time as the rule is loaded, so that even its first run can tell a leap."""
        context.state.save(_time_key(context), 0, [context.clock(), None])

    def run(self, context: Context, batch: Batch) -> Result:
        settings, key = self.settings, _time_key(context)
        asked = min(to_millis(context.logical_time), context.clock())
        step = max(
            2 * (to_millis(context.period_end) - to_millis(context.period_start)), _USUAL_STEP
        )
        believed, doubted = context.state.load(key)[1] or (asked, None)
        # A clock that is ahead for a moment must not remove what is still to be kept.
        if doubted is not None and asked >= doubted + _BELIEVED_AFTER:
            believed, doubted = doubted, None
        if asked > believed + step:
            moment, state = believed + step, [believed, min(asked, doubted or asked)]
            note = (
                f". The time has jumped since the last run, so this one counted from "
                f"{to_iso(moment)}. A run in ten minutes or more removes the rest"
            )
        else:
            moment, state, note = asked, [min(max(asked, believed), context.clock()), None], ""
        before = moment - settings.keep
        with context.open_dataset(settings.rule, settings.dataset) as (dataset, its_context):
            tracker = dataset.partition_tracker if isinstance(dataset, Action) else None
            if tracker and not settings.dry_run:
                tracker.note_expiry(context, before)
            text = dataset.expire(its_context, before, dry_run=settings.dry_run)
        return Result(text + note, saves={key: state})


def _time_key(context: Context) -> str:
    return f"retention:{context.rule_key}"
