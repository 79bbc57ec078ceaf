"""From the medians that `drain --save` wrote, the goals, the table and the chart of the manual."""

import argparse
import json
from pathlib import Path

from benchmarks.cases import PEERS

LEADS = {
    "quorum": 3,
    "window-1": 1,
    "window-100": 2,
    "100-fields": 2,
    "slow-disk": 3,
    "far-broker": 3,
    **dict.fromkeys(("publish", "http", "sql"), 2),
    **dict.fromkeys(("partitions", "drift", "filter", "4-kB"), 2.2),
}
"""By case, the least speed that is wanted over the fastest peer's."""


def best_peer(found):
    return max((found[peer]["rate"] for peer in PEERS if peer in found), default=0)


def goals(results):
    """Each with what it asks for at least, and what was measured, or None if it was not."""

    def figure(case, client="ruleweir", key="rate"):
        return results.get(case, {}).get(client, {}).get(key)

    def over(first, second):
        return first / second if first and second else None

    def ratio(case, other, key="rate"):
        return over(figure(case, key=key), figure(case, other, key))

    def lead(case):
        return over(figure(case), best_peer(results.get(case, {})))

    def against(case, other):
        return over(figure(case), figure(other))

    yield "`quorum`: speed over aio-pika's", 12, ratio("quorum", "aio-pika")
    for case, goal in LEADS.items():
        yield f"`{case}`: over the fastest peer's", goal, lead(case)
    yield "`window-50000`: speed over the ceiling", 0.7, ratio("window-50000", "discard")
    yield "`window-50000`: 5 µs over its CPU", 1, over(5, figure("window-50000", key="cpu"))
    for case in ("quorum", "window-50000"):
        sizes = figure(case, key="default_size"), figure(case, key="size")
        yield f"`{case}`: the default script's file over ours", 1, over(*sizes)
    yield "`live`: pika's CPU over ours", 2, over(1, ratio("live", "pika", "cpu"))
    yield "`classic`: speed over the ceiling", 0.8, ratio("classic", "discard")
    yield "`hdfs-50000`: over the local disk's", 0.8, against("hdfs-50000", "window-50000")
    yield "`hdfs`: over pika's", 3, ratio("hdfs", "pika")
    yield "`500-rules`: over one rule's", 0.6, against("500-rules", "quorum")
    yield "`500-rules`: 500 MB over its memory", 1, over(500, figure("500-rules", key="memory"))
    if least := min(filter(lead, results), key=lead, default=None):
        yield f"The least lead over a peer, in `{least}`", 1, lead(least)


def table(results):
    yield "| case | Ruleweir | aio-pika | pika | FastStream | ceiling | lead | CPU µs | broker's | peak MB | bytes/row |"  # noqa: E501
    yield "| --- |" + " --: |" * 10
    for case, found in results.items():
        clients, own = ("ruleweir", *PEERS, "discard"), found["ruleweir"]
        cells = [f"{found[one]['rate']:,.0f}" if one in found else "" for one in clients]
        cells.append(f"{own['rate'] / best_peer(found):.1f}x" if best_peer(found) else "")
        for key, shape in (
            ("cpu", ",.1f"),
            ("broker", ",.1f"),
            ("memory", ".0f"),
            ("size", ",.0f"),
        ):
            both = (found[one][key] for one in ("ruleweir", "pika") if one in found)
            cells.append(" / ".join(format(figure, shape) for figure in both))
        yield f"| `{case}` | {' | '.join(cells)} |"


def chart(results, path):
    from matplotlib.figure import Figure

    cases = [case for case in results if best_peer(results[case])][::-1]
    leads = [results[case]["ruleweir"]["rate"] / best_peer(results[case]) for case in cases]
    figure = Figure(figsize=(7.5, 6), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(cases, leads, color="#2b6f8e"), fmt="%.1fx", padding=3)
    axes.axvline(1, color="#444444", linestyle="--", linewidth=1)
    axes.set_xlabel("Ruleweir's messages a second, over the fastest peer's")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(y=0.01)
    figure.savefig(path, dpi=100, metadata={"Software": None})


def main(arguments):
    parser = argparse.ArgumentParser("python -m benchmarks report", description=__doc__)
    parser.add_argument("saved", type=Path)
    parser.add_argument("--chart", type=Path, default=Path("docs/performance.png"))
    options = parser.parse_args(arguments)
    results = json.loads(options.saved.read_text())
    print("| ratio | goal | measured | |\n| --- | --: | --: | --- |")
    for what, goal, found in goals(results):
        verdict = "not run" if found is None else "met" if found >= goal else "**missed**"
        print(f"| {what} | {goal} | {'' if found is None else format(found, '.2f')} | {verdict} |")
    print("", *table(results), sep="\n")
    chart(results, options.chart)
