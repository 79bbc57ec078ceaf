"""An action's `throttle`: which of a run's records it gets."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
from xxhash import xxh3_64_hexdigest

from ruleweir.action import Batch
from ruleweir.core.key_index import Keys
from ruleweir.errors import BadMessage
from ruleweir.language.expressions import Scope
from ruleweir.model import Chunk, Refusal, Run, note_of
from ruleweir.model.claims import Claim, Claimant, KeyScope
from ruleweir.records.keys import key_reader, key_text
from ruleweir.rules.actions import ActionSpec
from ruleweir.runtime.keys.ledger import Ledger
from ruleweir.runtime.services import Services

_WHOLE = -1
"""The position of a message that counts as one record, since its body cannot be read."""


class Throttled(Batch):
    """The records of a batch that a throttle lets through."""

    def __init__(
        self, source: Batch, kept: dict[int, set[int]], held_back: int, rejected: dict[int, str]
    ) -> None:
        """`kept` has the positions of those records, by the numbers of their messages."""
        self.one_by_one, self.reader = source.one_by_one, source.reader
        self.held_back = held_back
        self.rejected = rejected
        """Why each message whose key cannot be read is bad, by its number."""
        self._source, self._kept = source, kept

    def __len__(self) -> int:
        return len(self._kept)

    def chunks(self) -> Iterator[Chunk]:
        kept = self._kept
        for chunk in self._source.chunks():
            chunk = chunk.only([at for at, number in enumerate(chunk.numbers) if number in kept])
            for at, number in enumerate(chunk.numbers):
                if _WHOLE not in kept[number]:
                    chunk.bodies[at], chunk.envelopes[at] = self.reader.with_records(
                        chunk.bodies[at], chunk.envelopes[at], kept[number], keep=True
                    )
            if chunk:
                yield chunk


class Throttler:
    """A run's allowance is stored before its action is called, so a retry gets the same records.

    The allowance is a number for each key, not a list of rows, since a transform may give its rows
    in another order the next time. The calls block.
    """

    def __init__(self, services: Services, scope: KeyScope, spec: ActionSpec) -> None:
        assert spec.throttle
        self._services, self._spec, self._throttle = services, spec, spec.throttle
        self._ledger = Ledger.of(services, scope)

    @staticmethod
    def scope_of(rule: str, actions: tuple[ActionSpec, ...], spec: ActionSpec) -> KeyScope:
        """An action keeps its keys through any edit but one of its type or its throttle's key."""

        def kind(one: ActionSpec) -> object:
            return one.throttle and (one.type, [part.text for part in one.throttle.key])

        alike = [one for one in actions if kind(one) == kind(spec)]
        rank = next((at for at, one in enumerate(alike) if one is spec), 0)
        return KeyScope(rule, f"throttle:{xxh3_64_hexdigest(repr((kind(spec), rank)).encode())}")

    def allows(self, run: Run, scope: Scope) -> bool:
        """Whether the action may act for a run that has no records."""
        text = key_text([part.evaluate(scope) for part in self._throttle.key])
        return any(self._allowances(run, Counter([text])))

    def apply(self, run: Run, source: Batch) -> Throttled:
        limit, rejected = self._throttle.limit, dict[int, str]()
        counts, firsts = Counter[bytes](), defaultdict[bytes, list[tuple[int, int]]](list)
        kept = defaultdict[int, set[int]](set)
        for number, wrapping, records in self._records(source, rejected):
            if (
                refusal := Refusal.decoded(note_of(wrapping))
            ) and refusal.action == self._spec.type:
                # This is a replay of what the action was allowed before, and then refused.
                own = Counter[bytes]()
                for position, text in records:
                    own[text] += 1
                    kept[number].update([position] * (own[text] <= limit))
                continue
            for position, text in records:
                counts[text] += 1
                if counts[text] <= limit:
                    firsts[text].append((number, position))
        allowances = self._allowances(run, counts) if counts else []
        for text, allowance in zip(counts, allowances, strict=True):
            for number, position in firsts[text][:allowance]:
                kept[number].add(position)
        return Throttled(source, dict(kept), counts.total() - sum(allowances), rejected)

    def _records(
        self, source: Batch, rejected: dict[int, str]
    ) -> Iterator[tuple[int, bytes, list[tuple[int, bytes]]]]:
        """Each message's number and envelope, and the positions and keys of its records."""
        key, when = self._throttle.key, self._spec.when
        needs_body = any("body" in one.names for one in (*key, when) if one)
        for chunk in source.chunks():
            read = key_reader(source.reader, key, chunk.envelopes, when, each_record=True)
            read_whole = key_reader(source.reader, key, chunk.envelopes, when)
            for number, *message in zip(chunk.numbers, chunk.bodies, chunk.envelopes, strict=True):
                try:
                    try:
                        records = read(*message)
                    except BadMessage:
                        if needs_body:
                            raise
                        records = [(_WHOLE, parts) for _, parts in read_whole(*message)]
                    yield number, message[1], [(at, key_text(parts)) for at, parts in records]
                except BadMessage as error:
                    rejected[number] = str(error)

    def _allowances(self, run: Run, counts: Counter[bytes]) -> list[int]:
        """How many records the run may have of each of these keys."""
        ledger, per, now = self._ledger, self._throttle.per, self._services.clock()
        claimant, keys = Claimant(f"{run.id}/{run.part}", run.id), Keys.hashed(counts, now)

        def decide() -> Claim:
            room = np.maximum(self._throttle.limit - ledger.index.count(keys, per), 0)
            granted = np.minimum(room, np.array(list(counts.values())))
            used = keys.only(np.repeat(np.arange(keys.size), granted))
            return Claim(used.encoded(), now + per, throttled=counts.total() - used.size)

        ledger.load()
        with ledger.lock:
            ledger.index.horizon = now - per
            claim = ledger.earlier_claim(claimant) or ledger.claim(claimant, decide)
            if claim.keys and claim.expires_at <= now:
                # The action is retried after its period, so another period begins now.
                renewed = Claim(Keys.decoded(claim.keys).at(now).encoded(), now + per)
                ledger.claim(claimant, lambda: renewed)
        granted = Counter(Keys.decoded(claim.keys).identities())
        return [
            min(granted[key], n) for key, n in zip(keys.identities(), counts.values(), strict=True)
        ]
