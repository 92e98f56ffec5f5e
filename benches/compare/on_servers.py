"""The rows on nginx, Redis and PostgreSQL."""

import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from bench import Bench, Figures, show
from processes import Child, start
from servers import CLIENT_CORE, Nginx, Postgres, Redis, Server, cost_ratio
from tools import Tool

SERVERS: dict[str, type[Server]] = {"nginx": Nginx, "redis": Redis, "postgres": Postgres}
SAME_RATE = ("-F", "999")


@contextmanager
def recording(tool: Tool, server: Server, *options: str) -> Iterator[Child]:
    tool.recording.unlink(missing_ok=True)
    with start([*CLIENT_CORE, *tool.record(server.process.pid, *options)]) as recorder:
        time.sleep(1)
        yield recorder


@contextmanager
def twins(bench: Bench, name: str) -> Iterator[tuple[Sequence[Server], float]]:
    """Two copies of a server, and the ratio of their costs while neither is watched."""
    with SERVERS[name]() as first, SERVERS[name]() as second:
        pair = [first, second]
        yield pair, statistics.median(cost_ratio(pair, bench.seconds) for _ in range(bench.runs))


def budget(bench: Bench, name: str) -> None:
    def measure(pair: Sequence[Server], share: str) -> tuple[float, float]:
        with recording(bench.sampcov, pair[0], "--budget", share) as recorder:
            before = pair[0].cpu_seconds()
            ratio = cost_ratio(pair, bench.seconds)
            used = pair[0].cpu_seconds() - before
            recorder.finish(interrupt=True)
        return ratio, bench.sampcov.summary()["health"]["cost_seconds"] / used

    with twins(bench, name) as (pair, usual):
        for share in ("5%", "1%"):
            ratios, costs = zip(*(measure(pair, share) for _ in range(bench.runs)), strict=True)
            title = f"{name}, --budget {share}"
            show(f"{title}: slowdown (%)", 100 * (statistics.median(ratios) / usual - 1))
            show(f"{title}: reported cost (%)", 100 * statistics.median(costs))


def same_rate(bench: Bench, name: str) -> None:
    with twins(bench, name) as (pair, usual):

        def measure(tool: Tool) -> Figures:
            only_timer = ("--no-probes",) if tool is bench.sampcov else ()
            with recording(tool, pair[0], *SAME_RATE, *only_timer) as recorder:
                ratio = cost_ratio(pair, bench.seconds)
                stopping = recorder.finish(interrupt=True)
            return {
                "slowdown at 999 Hz (%)": 100 * (ratio / usual - 1),
                "from stop to a report (s)": stopping.seconds + tool.report_lines().seconds,
                "recording (MB)": tool.recording.stat().st_size / 1e6,
            }

        bench.compare(name, measure)


def shares(bench: Bench, name: str) -> None:
    """Both tools record the same seconds at the same rate."""
    if not bench.perf:
        return
    with (
        SERVERS[name]() as server,
        recording(bench.sampcov, server, *SAME_RATE) as ours,
        recording(bench.perf, server) as theirs,
    ):
        server.start_load(bench.seconds).communicate()
        ours.finish(interrupt=True)
        theirs.finish(interrupt=True)
    totals, stacks = bench.sampcov.total_shares(), bench.perf.stacks()
    innermost = Counter(stack[0] for stack in stacks if stack[0] != "[unknown]")
    for function, _ in innermost.most_common(10):
        total = sum(function in stack for stack in stacks) / len(stacks)
        show(f"{name}: {function} (%)", 100 * totals.get(function, 0), 100 * total)


ROWS: dict[str, Callable[[Bench], None]] = {
    f"{title}-{name}": partial(row, name=name)
    for title, row in [("budget", budget), ("same-rate", same_rate), ("shares", shares)]
    for name in SERVERS
}
