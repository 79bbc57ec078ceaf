"""The transforms of a rule, which are kept from one run to the next."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING

from ruleweir.errors import NeedsAttention
from ruleweir.model.ports import SharedState
from ruleweir.records.settings import FormatSettings, RowSettings
from ruleweir.records.transform.base import Transform
from ruleweir.records.transform.spec import TransformSpec
from ruleweir.replies import TransformSample
from ruleweir.runtime.current_rule import CurrentRule

if TYPE_CHECKING:
    from ruleweir.records.decoder import Decoder
    from ruleweir.records.transform.messages import RecordSchema


class Transformers:
    """Builds each transform at its first use. One that is forgotten closes once no run uses it."""

    def __init__(
        self, state: SharedState, current: CurrentRule, samples: dict[str, TransformSample] | None
    ) -> None:
        self._state, self._current, self._samples = state, current, samples
        self._built: dict[int, tuple[TransformSpec, str, Transform]] = {}
        """By the `id` of the spec, with the query as it was read."""
        self._decoders: dict[str, tuple[object, Decoder, RecordSchema]] = {}
        self._building = threading.Lock()

    def forget(self) -> None:
        self._built, self._decoders = {}, {}

    def transform(self, spec: TransformSpec) -> Transform:
        """Return the transform, built anew if its `sqlFile` has changed."""
        try:
            query = spec.query()
            with self._building:
                if not (known := self._built.get(id(spec))) or known[1] != query:
                    known = spec, query, _build(spec, query, self._state.directory)
                    self._built[id(spec)] = known
        except ValueError as error:
            raise NeedsAttention(str(error)) from None
        if self._samples is None:
            return known[2]
        from ruleweir.runtime.runs.samples import Sampled

        places = (place for place, one in self._current.rule.transforms().items() if one is spec)
        return Sampled(known[2], next(places, ""), self._samples)

    def decoder(
        self, key: str, message_format: FormatSettings | None, source: FormatSettings | None
    ) -> tuple["Decoder", "RecordSchema"]:
        """Return the decoder for one kind of record, and its schema, stored under `key`."""
        from ruleweir.records.decoder import Decoder
        from ruleweir.records.transform.messages import RecordSchema

        fields = {
            name: getattr(message_format, name)
            for name in (FormatSettings.model_fields if message_format else ())
        }
        fields["declared"] = source and source.declared
        with self._building:
            if not (known := self._decoders.get(key)) or known[0] != fields:
                decoder = Decoder(RowSettings.model_construct(**fields))
                known = self._decoders[key] = fields, decoder, RecordSchema(self._state, key)
        return known[1:]


def _build(spec: TransformSpec, query: str, directory: Path) -> Transform:
    if spec.function:
        from ruleweir.runtime.runs.function_transform import FunctionTransform

        return FunctionTransform(spec)
    from ruleweir.records.transform.sql import SqlTransform

    spec.check_query(query)
    return SqlTransform(
        query,
        directory,
        parameters=spec.parameters,
        lookups=spec.lookups,
        seconds=spec.timeout / 1000 if spec.timeout else None,
        memory=spec.memory,
    )
