"""What every row works with: the tools, the programs to profile, and the table of results."""

import shlex
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from processes import Child, Command, Failure, Usage, run, start, target
from tools import Perf, Sampcov, Tool

HERE = Path(__file__).resolve().parent
TARGETS = HERE.parent.parent / "targets"

# A name with its unit in brackets, and a value.
Figures = dict[str, float]


@dataclass
class Bench:
    sampcov: Sampcov
    perf: Perf | None
    large_command: str | None
    seconds: float
    settle: float
    runs: int
    recordings: int
    soak_minutes: float

    def compare(self, title: str, measure: Callable[[Tool], Figures]) -> None:
        """Prints the median of each figure. The tools take turns, so that drift hits both."""
        tools: list[Tool] = [self.sampcov, self.perf] if self.perf else [self.sampcov]
        rounds = [[measure(tool) for tool in tools] for _ in range(self.runs)]
        for name in rounds[0][0]:
            by_tool = zip(*rounds, strict=True)
            show(f"{title}: {name}", *(statistics.median(f[name] for f in of) for of in by_tool))

    def record(self, tool: Tool, watched: Child, *options: str) -> Usage:
        """Records for the set time, and returns what stopping took."""
        tool.recording.unlink(missing_ok=True)
        with start(tool.record(watched.pid, *options)) as recorder:
            time.sleep(self.seconds)
            return recorder.finish(interrupt=True)

    @contextmanager
    def large(self) -> Iterator[Child]:
        """The large program, which need not say when it is ready."""
        if not self.large_command:
            raise Failure("this row needs --large COMMAND")
        with start(shlex.split(self.large_command)) as child:
            time.sleep(1)
            yield child

    @contextmanager
    def program(self, name: str) -> Iterator[Child]:
        """`large`, `python3`, or a file in `targets/` without its `.c`."""
        command = python("busy") if name == "python3" else None
        with self.large() if name == "large" else target(command or compiled(name)) as child:
            yield child


def python(workload: str) -> Command:
    return [sys.executable, HERE / "workload.py", workload]


def compiled(name: str, *arguments: str) -> Command:
    program = Path(name).absolute()
    if not program.exists():
        run(["cc", "-O2", "-g", "-pthread", TARGETS / f"{name}.c", "-o", program])
    return [program, *arguments]


def show(title: str, ours: float, theirs: float | None = None) -> None:
    def number(value: float | None) -> str:
        return "" if value is None else f"{value:.0f}" if value >= 100 else f"{value:.3g}"

    ratio = theirs / ours if theirs is not None and ours > 0 else None
    print(f"| {title:<60} | {number(ours):>8} | {number(theirs):>8} | {number(ratio):>8} |")
    sys.stdout.flush()
