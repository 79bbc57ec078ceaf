"""Which of the rules that write to one directory have each time partition open."""

from collections.abc import Callable, Collection

from ruleweir.model.ports import SharedState


def share(
    state: SharedState,
    key: str,
    rule: str,
    opened: Collection[str],
    completed: Collection[str],
    is_writing: Callable[[str, str], bool],
) -> set[str]:
    """Record what a rule has opened and completed. Returns those that others are still writing.

    The record changes in one step, so of two rules that complete a partition at once, exactly one
    finds itself the last. `is_writing` takes another rule and a partition.
    """
    while opened or completed:
        version, stored = state.load(key)
        writers: dict[str, list[str]] = dict(stored or {})
        for name in opened:
            writers[name] = sorted({*writers.get(name, ()), rule})
        for name in completed:
            others = [one for one in writers.pop(name, ()) if one != rule and is_writing(one, name)]
            if others:
                writers[name] = others
        if writers == (stored or {}) or state.save(key, version, writers):
            return writers.keys() & set(completed)
    return set()
