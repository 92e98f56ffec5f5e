"""Measures sampcov's recall and estimate against exact counts, and prints a Markdown table."""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from corpus import HERE, SET_ASIDE, TUNING, Failure, Job, Workload, build, requests_per_second
from scoring import Claims, Score, limits, record, score
from truth import block_starts, build_counter, count_runs

GROUPS = {"set-aside": SET_ASIDE, "tuning": TUNING}
GROUPS |= {workload.name: [workload] for workload in TUNING + SET_ASIDE}
HEADING = """\
| Workload | Seconds | Runs | Block recall | False blocks | Worst error | Widest interval \
| Interval holds | `min_runs` |
|---|--:|--:|--:|--:|--:|--:|--:|--:|"""


@dataclass(frozen=True)
class Row:
    job: Job
    seconds: int
    recordings: list[Claims]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/accuracy", description=__doc__)
    parser.add_argument("sampcov", type=Path, help="the binary to measure")
    parser.add_argument(
        "workloads", nargs="+", choices=GROUPS, metavar="WORKLOAD", help="%(choices)s"
    )
    parser.add_argument(
        "--seconds",
        type=lambda text: [int(word) for word in text.split(",")],
        default="3,3,3,3,3,10,10,30",
        help="the length of each run of a workload (default: %(default)s)",
    )
    parser.add_argument("--cache", type=Path, default=HERE.parents[1] / "target" / "accuracy")
    parser.add_argument("--keep", action="store_true", help="leave the recordings in the cache")
    return parser.parse_args()


def record_rows(workload: Workload, options: argparse.Namespace) -> list[Row]:
    executable = build(workload.program, options.cache)
    blocks, rate = block_starts(executable), requests_per_second(workload, executable)
    rows = []
    for seconds in sorted(set(options.seconds)):
        row = Row(Job(workload, executable, rate * seconds, rate), seconds, [])
        for run in range(options.seconds.count(seconds)):
            print(f"recording {workload.name} for {seconds} s", file=sys.stderr)
            file = options.cache / f"{workload.name}-{seconds}s-{run}.sampcov"
            keep = file if options.keep else None
            row.recordings.append(record(options.sampcov.absolute(), row.job, blocks, keep))
        rows.append(row)
    return rows


def describe(row: Row, scores: list[Score]) -> str:
    cells = [row.job.workload.name, str(row.seconds), str(len(scores))]
    cells += [f"{mean(it.recall for it in scores):.3f}", str(max(it.false_blocks for it in scores))]
    estimates = [(it.estimate, it.true_value) for it in scores if it.estimate]
    if estimates:
        error = max((estimate.value / truth - 1 for estimate, truth in estimates), key=abs)
        width = max((estimate.high - estimate.low) / truth for estimate, truth in estimates)
        held = sum(it.interval_holds for it in scores)
        min_runs = max(estimate.min_runs for estimate, _ in estimates)
        cells += [f"{error:+.1%}", f"{width:.1%}", f"{held} of {len(estimates)}", f"{min_runs:,}"]
    else:
        cells += ["no estimate", "", "", ""]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    options = parse()
    options.cache = options.cache.absolute()
    options.cache.mkdir(parents=True, exist_ok=True)
    counter = build_counter(options.cache)
    workloads = [workload for name in options.workloads for workload in GROUPS[name]]
    rows = [row for workload in workloads for row in record_rows(workload, options)]

    def score_row(row: Row) -> list[Score]:
        truth = count_runs(row.job, counter, limits(row.recordings))
        return [score(claims, truth) for claims in row.recordings]

    # Counts do not depend on timing, so these can share the machine.
    print("counting what really ran", file=sys.stderr)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        scored = list(pool.map(score_row, rows))
    print(HEADING, *map(describe, rows, scored), sep="\n")
    scores = [it for row in scored for it in row]
    held, given = sum(it.interval_holds for it in scores), sum(bool(it.estimate) for it in scores)
    print(
        f"\nOf {len(scores)} runs, {given} gave an estimate, and {held} intervals held the truth."
    )


try:
    main()
except Failure as failure:
    sys.exit(f"accuracy: {failure}")
