"""The rows for which perf has no counterpart: how sampcov copes with size and with time."""

import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench import Bench, python, show
from processes import Command, Failure, Usage, output_of, run, screen, start, target
from tools import Sampcov

FORMATS = "text json lcov drcov cobertura html markdown csv folded flamegraph pprof"


def tables(bench: Bench) -> None:
    """A report with a wider scope than its recording builds the tables that are missing."""
    tool = bench.sampcov
    with bench.large() as watched:
        program = Path(f"/proc/{watched.pid}/exe").resolve()
        run(tool.record(watched.pid, "-d", "200ms", "--module", "libc.so*", "--include", "*"))
    segments = map(str.split, output_of(["readelf", "--segments", "--wide", program]).splitlines())
    code = sum(int(row[4], 16) for row in segments if row[:1] == ["LOAD"] and "E" in row[-2])
    widen: Command = [tool.path, "report", tool.recording, "--module", program.name, "--include=*"]
    seconds = sorted(run(widen).seconds for _ in range(bench.runs))[bench.runs // 2]
    show(f"tables for {code / 1e6:.0f} MB of machine code (MB/s)", code / 1e6 / seconds)


def periods(bench: Bench) -> list[Path]:
    """Equal recordings count once, so these are the periods of real runs, several at a time."""
    folder = Path("periods")
    folder.mkdir()
    attach: Command = [bench.sampcov.path, "attach", "--no-tui", "--rotate", "1s"]
    with bench.program("python3") as watched, ExitStack() as stack:
        outputs = (folder / f"{number}.sampcov" for number in range(10))
        recorders = [
            stack.enter_context(start([*attach, str(watched.pid), "-o", path])) for path in outputs
        ]
        while len(list(folder.glob("*.sampcov"))) < bench.recordings:
            if any(recorder.process.poll() is not None for recorder in recorders):
                raise Failure(f"a recorder ended early: {Path('stderr').read_text()}")
            time.sleep(0.5)
        for recorder in recorders:
            recorder.finish(interrupt=True)
    return sorted(folder.glob("*.sampcov"))[: bench.recordings]


def merge_of(bench: Bench, files: list[Path]) -> Usage:
    return run([bench.sampcov.path, "merge", *files, "-o", "merged.sampcov"])


def merge(bench: Bench) -> None:
    files = periods(bench)
    usage = merge_of(bench, files)
    show(f"merge of {len(files):,} recordings of python3 (s)", usage.seconds)
    show(f"merge of {len(files):,} recordings of python3: peak memory (MB)", usage.peak_megabytes)


def time_commands(tool: Sampcov, old: Path, new: Path) -> dict[str, Usage]:
    jobs: dict[str, Command] = {
        f"report as {name}": ["report", new, "--format", name, "-o", "export"]
        for name in FORMATS.split()
    }
    jobs["merge"] = ["merge", old, new, "-o", "merged.sampcov"]
    jobs["diff"] = ["diff", old, new]
    return {name: run([tool.path, *arguments]) for name, arguments in jobs.items()}


def commands(bench: Bench, program: str) -> None:
    tool = bench.sampcov
    old, new = Path("old.sampcov"), tool.recording
    with bench.program(program) as watched:
        bench.record(tool, watched)
        shutil.move(new, old)
        bench.record(tool, watched)
        show(f"{program}: doctor (s)", run([tool.path, "doctor", str(watched.pid)]).seconds)
    for name, usage in time_commands(tool, old, new).items():
        show(f"{program}: {name}, in {usage.peak_megabytes:.0f} MB (s)", usage.seconds)
    with screen([tool.path, "view", new]) as dashboard:
        show(f"{program}: view, to the first figure (s)", dashboard.seconds_until(r"\d%"))


def launch(bench: Bench) -> None:
    usage = run([bench.sampcov.path, "run", "-o", bench.sampcov.recording, "--", "true"])
    show("run -- true (s)", usage.seconds)


def soak(bench: Bench, workload: str) -> None:
    tool, readings = bench.sampcov, 6
    tool.recording.unlink(missing_ok=True)
    with target(python(workload)) as watched, start(tool.record(watched.pid)) as recorder:
        for reading in range(1, readings + 1):
            time.sleep(60 * bench.soak_minutes / readings)
            title = f"{workload} python3 after {bench.soak_minutes * reading / readings:.3g} min"
            show(f"{title}: memory (MB)", recorder.megabytes())
            if tool.recording.exists():
                show(f"{title}: recording (MB)", tool.recording.stat().st_size / 1e6)
        recorder.finish(interrupt=True)


ROWS: dict[str, Callable[[Bench], None]] = {
    "tables": tables,
    "merge": merge,
    "run": launch,
    "commands-small": partial(commands, program="demo"),
    "commands-python": partial(commands, program="python3"),
    "commands-large": partial(commands, program="large"),
}
SOAKS: dict[str, Callable[[Bench], None]] = {
    f"soak-{workload}": partial(soak, workload=workload)
    for workload in ("busy", "forks", "threads")
}
