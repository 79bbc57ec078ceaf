"""Writing a scheduled rule in Python. It only builds the rule format, which the engine checks."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any, Generic, Literal, Self, TypeVar

R = TypeVar("R")
Duration = timedelta | str


def _duration_text(length: Duration) -> str:
    return length if isinstance(length, str) else f"{round(length.total_seconds() * 1000)}ms"


class ScheduleBuilder(Generic[R]):
    """Builds a scheduled rule through chained calls, of which the last is `build` or `apply`.

    Keyword arguments that are not named here are keys of the rule format, as they are written.
    With several triggers, any one fires the rule, unless `needing_all` is called.
    """

    def __init__(
        self, name: str, send: Callable[[dict[str, Any]], R], keys: dict[str, Any]
    ) -> None:
        self._send = send
        self._rule: dict[str, Any] = {"RuleName": name, **keys, "actions": []}
        self._triggers: list[dict[str, Any]] = []
        self._policies: dict[str, Any] = {}
        self._combination = {"trigger": "any"}

    def cron(self, expression: str, **keys: Any) -> Self:
        return self._trigger("cron", cron=expression, **keys)

    def every(self, period: Duration, **keys: Any) -> Self:
        return self._trigger("every", every=_duration_text(period), **keys)

    def once(self, at: datetime | str, **keys: Any) -> Self:
        return self._trigger("once", at=at if isinstance(at, str) else at.isoformat(), **keys)

    def calendar(self, interval: str, time: str = "0", **keys: Any) -> Self:
        return self._trigger("calendar", interval=interval, time=time, **keys)

    def on_partitions(self, dataset: str, count: int = 1, **keys: Any) -> Self:
        return self._trigger("partitions", dataset=dataset, count=count, **keys)

    def on_status(self, program: str, *statuses: str, **keys: Any) -> Self:
        return self._trigger("status", program=program, statuses=statuses or ["COMPLETED"], **keys)

    def needing_all(self, match: Literal["day", "hour", "any"] | None = None) -> Self:
        self._combination = {"trigger": "all"} | ({"match": match} if match else {})
        return self

    def timezone(self, zone: str) -> Self:
        return self.policy(timezone=zone)

    def payload(self, payload: Any, *, batch_size: int | None = None) -> Self:
        return self.policy(payload=payload, **({"batchSize": batch_size} if batch_size else {}))

    def overlap(self, policy: Literal["skip", "queue", "replace", "allow"]) -> Self:
        return self.policy(overlap=policy)

    def catch_up(self, policy: Literal["none", "one", "all"]) -> Self:
        return self.policy(catchUp=policy)

    def constraint(
        self, kind: Literal["concurrency", "delay", "timeWindow", "sinceLastRun"], **keys: Any
    ) -> Self:
        """`for_` stands for the key `for`."""
        written = {
            name.removesuffix("_"): _duration_text(value) if isinstance(value, timedelta) else value
            for name, value in keys.items()
        }
        earlier: Sequence[Any] = self._policies.get("constraints", ())
        return self.policy(constraints=[*earlier, {"type": kind, **written}])

    def policy(self, **keys: Any) -> Self:
        self._policies |= keys
        return self

    def stage(
        self,
        action: str,
        /,
        *,
        retries: int | None = None,
        retry_delay: Duration = "",
        timeout: Duration = "",
        **parameters: Any,
    ) -> Self:
        """Stages run in the order that they are added."""
        stage = {"type": action, "parameter": parameters, "retries": retries}
        stage["retryDelay"] = _duration_text(retry_delay) or None
        stage["timeout"] = _duration_text(timeout) or None
        self._rule["actions"].append({k: v for k, v in stage.items() if v is not None})
        return self

    def on_failure(self, action: str, /, **parameters: Any) -> Self:
        self._rule.setdefault("failover", []).append({"type": action, "parameter": parameters})
        return self

    def build(self) -> dict[str, Any]:
        """The rule, as a file would hold it."""
        several = {**self._combination, "of": self._triggers} if self._triggers else {}
        trigger = self._triggers[0] if len(self._triggers) == 1 else several
        return self._rule | {"schedule": trigger | self._policies}

    def apply(self) -> R:
        """Create the rule, or update the one of its name."""
        return self._send(self.build())

    def _trigger(self, kind: str, **keys: Any) -> Self:
        self._triggers.append({"trigger": kind, **keys})
        return self
