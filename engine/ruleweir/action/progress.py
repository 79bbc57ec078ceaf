"""How far an action has come in a batch, so that a retry goes on from there."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ruleweir.action.batch import Batch
from ruleweir.action.context import Context, Result
from ruleweir.errors import BadMessage
from ruleweir.model import Message

_MOST_TEXTS = 100
_MOST_UNFINISHED = 1000


class BatchProgress:
    """How far an attempt has got through its batch."""

    def __init__(self) -> None:
        self.through = -1
        """The number of the last message that is settled."""
        self.rejected: dict[int, str] = {}
        self._texts: Counter[str] = Counter()

    def advance(self, context: Context, number: int, text: str) -> None:
        self.through = number
        if text and (text in self._texts or len(self._texts) < _MOST_TEXTS):
            self._texts[text] += 1
        context.raise_if_cancelled()

    def result(self) -> Result:
        lines = (
            text if times == 1 else f"{text} ({times} times)" for text, times in self._texts.items()
        )
        return Result("\n".join(lines), self.rejected)


class Resumable:
    """Lets a retry go on where the last attempt failed. A restart begins the batch again."""

    def __init__(self) -> None:
        self._unfinished: dict[str, BatchProgress] = {}

    @contextmanager
    def progress(self, context: Context) -> Iterator[BatchProgress]:
        progress = self._unfinished.pop(context.idempotency_key, None) or BatchProgress()
        try:
            yield progress
        except BaseException:
            self._unfinished[context.idempotency_key] = progress
            for key in list(self._unfinished)[:-_MOST_UNFINISHED]:
                self._unfinished.pop(key, None)
            raise

    def each(self, context: Context, batch: Batch, handle: Callable[[Message], str]) -> Result:
        """Handle each message in turn. One that raises `BadMessage` is rejected."""
        with self.progress(context) as progress:
            for message in batch:
                if message.number > progress.through:
                    try:
                        text = handle(message)
                    except BadMessage as error:
                        text, progress.rejected[message.number] = "", str(error)
                    progress.advance(context, message.number, text)
            return progress.result()
