"""`FileAction`."""

import gzip
from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Literal

from ruleweir.action import Batch, Contents, Context, Prepared, example
from ruleweir.language.fields import choice
from ruleweir_actions.json_lines import json_lines
from ruleweir_actions.storage.action import FileWritingAction
from ruleweir_actions.storage.drafts import DraftWriter
from ruleweir_actions.storage.listing import detailed, listed, newest_first
from ruleweir_actions.storage.settings import FileSettings


class JsonLinesSettings(FileSettings):
    """Write each batch's messages, as they came, to one JSON-lines file."""

    model_config = example({"url": "out/raw", "compressionCodec": "GZIP"})

    compression_codec: Annotated[
        Literal["UNCOMPRESSED", "GZIP"],
        choice("a codec", "UNCOMPRESSED", "GZIP", synonyms={"none": "UNCOMPRESSED"}),
    ] = "UNCOMPRESSED"


class FileAction(FileWritingAction[JsonLinesSettings]):
    Settings = JsonLinesSettings

    def __init__(self, settings: JsonLinesSettings) -> None:
        super().__init__(settings)
        self._zips = settings.compression_codec == "GZIP"
        self.extension = ".jsonl.gz" if self._zips else ".jsonl"

    def draft(self, context: Context, batch: Batch, writer: DraftWriter) -> Prepared:
        rejected: dict[int, str] = {}

        def pieces() -> Iterator[bytes]:
            for _, lines in json_lines(batch, rejected):
                text = b"\n".join(lines) + b"\n"
                yield gzip.compress(text, 1, mtime=0) if self._zips else text

        rest, drafts = pieces(), []
        if first := next(rest, None):
            drafts.append(draft := writer.write(context, chain([first], rest)))
            draft.rows = len(batch) - len(rejected)
        return Prepared(self.plan(context, drafts), rejected)

    def contents(self, context: Context, count: int) -> Contents:
        found = [one for one in self.files.entries() if one.name.endswith((".jsonl", ".jsonl.gz"))]
        latest = [detailed(self.files, one) for one in newest_first(found, context.rule)[:count]]
        return Contents(self.location.url(), list(map(listed, found)), latest)
