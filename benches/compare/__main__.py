"""Measures sampcov and perf side by side, and prints a Markdown table."""

import argparse
import contextlib
import resource
import shutil
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

import growth
import on_servers
import scale
import side_by_side
from bench import TARGETS, Bench
from processes import Failure
from tools import Perf, Sampcov

USUAL_ROWS = side_by_side.ROWS | on_servers.ROWS | scale.ROWS | growth.ROWS
ROWS = USUAL_ROWS | scale.SOAKS


def executable(name: str) -> Path:
    found = shutil.which(name)
    if not found:
        raise argparse.ArgumentTypeError(f"there is no program {name}")
    return Path(found).absolute()


def parse() -> tuple[Bench, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Rows: {', '.join(ROWS)}.")
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="names or globs; by default all but the soaks")
    add("--sampcov", type=executable, default=str(TARGETS.parent / "target/release/sampcov"))
    add("--perf", default="perf", help="another perf to compare with, or `none`")
    add("--large", metavar="COMMAND", help="a large program that stays busy; use absolute paths")
    add("--seconds", type=float, default=10, help="length of each recording (%(default)s)")
    add("--settle", type=float, default=30, help="seconds until settled (%(default)s)")
    add("--runs", type=int, default=3, help="runs to take the median of (%(default)s)")
    add("--recordings", type=int, default=1000, help="how many to merge (%(default)s)")
    add("--soak-minutes", type=float, default=30, help="length of each soak (%(default)s)")
    options = parser.parse_args()

    for pattern in options.rows:
        if not any(fnmatch(name, pattern) for name in ROWS):
            parser.error(f"no row matches {pattern}")
    try:
        perf = None if options.perf == "none" else Perf(executable(options.perf))
    except argparse.ArgumentTypeError as error:
        parser.error(str(error))
    bench = Bench(
        Sampcov(options.sampcov),
        perf,
        options.large,
        options.seconds,
        options.settle,
        options.runs,
        options.recordings,
        options.soak_minutes,
    )
    chosen = [name for name in ROWS if any(fnmatch(name, pattern) for pattern in options.rows)]
    return bench, chosen or list(USUAL_ROWS)


def main() -> int:
    bench, rows = parse()
    # perf needs a descriptor for each thread and processor.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    print(f"| {'':<60} |  sampcov |     perf |    ratio |\n|---|--:|--:|--:|")
    status = 0
    for name in rows:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            try:
                ROWS[name](bench)
            except Failure as failure:
                print(f"{name}: {failure}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
