"""Each job at one size and at ten times that size. Time and memory should grow no more."""

import time
from collections.abc import Callable
from pathlib import Path

from bench import Bench, compiled, show
from processes import Command, Usage, run, start, target
from scale import merge_of, periods, time_commands

Usages = dict[str, Usage]

FUNCTION = """
__attribute__((noipa)) unsigned step_{0}(unsigned state, int depth) {{
    for (int round = 0; round < 20; round++)
        state = state * 1664525 + 1013904223;
    if (state >> 31)
        state ^= {0};
    if (depth == 0)
        return state;
    switch (state >> 12 & 3) {{
    case 0: return step_{1}(state, depth - 1) + 1;
    case 1: return step_{2}(state, depth - 1) + 2;
    case 2: return step_{3}(state, depth - 1) + 3;
    default: return state;
    }}
}}
"""
MAIN = """
#include <stdio.h>
int main(void) {
    puts("ready");
    fflush(stdout);
    for (unsigned state = 1;; state++)
        step_0(state * 2654435761u, 40);
}
"""


def maze(functions: int) -> Command:
    """A program whose functions call each other at random, so that most stacks are distinct."""
    program = Path(f"maze{functions}").absolute()
    numbers = range(functions)
    # Piece by piece, since a child's peak memory starts at its parent's.
    with program.with_suffix(".c").open("w") as source:
        source.writelines(f"unsigned step_{n}(unsigned, int);\n" for n in numbers)
        for n in numbers:
            source.write(FUNCTION.format(n, *((3 * n + way) % functions for way in (1, 2, 3))))
        source.write(MAIN)
    run(["cc", "-g", program.with_suffix(".c"), "-o", program])
    return [program]


def compare(unit: str, size: int, measure: Callable[[int], Usages]) -> None:
    small, large = measure(size), measure(10 * size)
    for job, before in small.items():
        title = f"{job}, {size:,} to {10 * size:,} {unit}"
        seconds, megabytes = large[job].seconds, large[job].peak_megabytes
        show(f"{title}: {seconds:.2f} s, times", seconds / before.seconds)
        show(f"{title}: {megabytes:.0f} MB, times", megabytes / before.peak_megabytes)


def attach(bench: Bench, command: Command, seconds: float, *options: str) -> Usages:
    """The CPU time of a recording, the wait for its summary, and then each command on it."""
    tool = bench.sampcov
    with target(command) as watched, start(tool.record(watched.pid, *options)) as recorder:
        time.sleep(seconds)
        cpu = recorder.cpu_seconds()
        stop = recorder.finish(interrupt=True)
    recording = {"attach (CPU)": Usage(cpu, stop.peak_megabytes), "stop": stop}
    return recording | time_commands(tool, tool.recording, tool.recording)


def code(bench: Bench) -> None:
    compare("functions", 10_000, lambda size: attach(bench, maze(size), bench.seconds))


def threads(bench: Bench) -> None:
    compare("threads", 800, lambda size: attach(bench, compiled("crowd", str(size)), bench.seconds))


def stacks(bench: Bench) -> None:
    program = maze(1000)
    compare("samples", 20_000, lambda size: attach(bench, program, size / 10_000, "-F", "10000"))


def recordings(bench: Bench) -> None:
    files = periods(bench)
    compare("recordings", len(files) // 10, lambda size: {"merge": merge_of(bench, files[:size])})


ROWS: dict[str, Callable[[Bench], None]] = {
    f"growth-{row.__name__}": row for row in (code, threads, stacks, recordings)
}
