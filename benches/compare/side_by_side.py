"""The rows that sampcov and perf both run."""

import os
import statistics
import time
from collections.abc import Callable
from functools import partial

from bench import Bench, Figures, compiled, python
from processes import Child, Command, screen, start, target
from tools import Tool


def first_screen(bench: Bench, title: str, command: Command, hot_function: str) -> None:
    def measure(tool: Tool) -> Figures:
        with target(command) as watched, screen(tool.dashboard(watched.pid)) as dashboard:
            return {"first hot function (s)": dashboard.seconds_until(hot_function)}

    bench.compare(title, measure)


def first_python(bench: Bench) -> None:
    # A dashboard redraws only the cells that changed, so any long part of the name will do.
    first_screen(bench, "python3", python("busy"), "_PyEval_E|EvalFrame|FrameDefault")


def first_threads(bench: Bench) -> None:
    first_screen(bench, "2,000 threads", compiled("crowd", "2000"), "burn|steady")


def report(bench: Bench, program: str) -> None:
    def measure(tool: Tool) -> Figures:
        with bench.program(program) as watched:
            stopping = bench.record(tool, watched)
        reporting = tool.report_lines()
        return {
            "from stop to a report with lines (s)": stopping.seconds + reporting.seconds,
            "peak memory (MB)": max(stopping.peak_megabytes, reporting.peak_megabytes),
            "recording (MB)": tool.recording.stat().st_size / 1e6,
        }

    bench.compare(program, measure)


def own_cpu(bench: Bench, workload: str, on_screen: bool) -> None:
    def settled(child: Child, wait: Callable[[float], None]) -> Figures:
        wait(bench.settle)
        before = child.cpu_seconds()
        wait(bench.seconds)
        return {"own CPU (%)": 100 * (child.cpu_seconds() - before) / bench.seconds}

    def measure(tool: Tool) -> Figures:
        with target(python(workload)) as watched:
            if on_screen:
                with screen(tool.dashboard(watched.pid)) as dashboard:
                    return settled(dashboard.child, dashboard.watch)
            with start(tool.record(watched.pid)) as recorder:
                return settled(recorder, time.sleep)

    bench.compare(f"{workload} python3, {'dashboard' if on_screen else 'headless'}", measure)


def slowdown(bench: Bench) -> None:
    """Twins share a core and do equal work at once, so that the machine's noise hits both."""
    twin = ["taskset", "-c", str(max(os.sched_getaffinity(0))), *python("paced")]

    def extra_time(watched: Child, unwatched: Child, seconds: float) -> float:
        ratios: list[float] = []
        end = time.monotonic() + seconds
        while not ratios or time.monotonic() < end:
            watched.send_line()
            unwatched.send_line()
            ratios.append(float(watched.read_line()) / float(unwatched.read_line()))
        return statistics.fmean(ratios)

    def measure(tool: Tool) -> Figures:
        with target(twin) as watched, target(twin) as unwatched:
            # Two runs of one program differ by a few percent, through their memory's layout.
            natural = extra_time(watched, unwatched, bench.seconds / 2)
            with start(tool.record(watched.pid)) as recorder:
                early = extra_time(watched, unwatched, bench.settle)
                late = extra_time(watched, unwatched, bench.seconds)
                recorder.finish(interrupt=True)
        return {
            "slowdown at first (%)": 100 * (early / natural - 1),
            "slowdown once settled (%)": 100 * (late / natural - 1),
        }

    bench.compare("python3", measure)


def deep(bench: Bench) -> None:
    def measure(tool: Tool) -> Figures:
        with bench.program("deep") as watched:
            bench.record(tool, watched)
        return {"stacks that reach the entry (%)": 100 * tool.whole_stacks()}

    bench.compare("250 frames", measure)


def lost(bench: Bench) -> None:
    def measure(tool: Tool) -> Figures:
        with target(compiled("split", str(len(os.sched_getaffinity(0))))) as watched:
            bench.record(tool, watched, "-F", "4999")
        return {"samples lost": tool.lost_samples()}

    bench.compare("4,999 Hz with every core busy", measure)


ROWS: dict[str, Callable[[Bench], None]] = {
    "first-python": first_python,
    "first-threads": first_threads,
    "report-python": partial(report, program="python3"),
    "report-large": partial(report, program="large"),
    "cpu-headless": partial(own_cpu, workload="busy", on_screen=False),
    "cpu-dashboard": partial(own_cpu, workload="busy", on_screen=True),
    "cpu-idle": partial(own_cpu, workload="idle", on_screen=False),
    "cpu-idle-dashboard": partial(own_cpu, workload="idle", on_screen=True),
    "slowdown": slowdown,
    "deep": deep,
    "lost": lost,
}
