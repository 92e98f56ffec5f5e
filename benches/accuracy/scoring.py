"""Records a job with sampcov, and holds what it claims against the truth."""

import json
import re
import signal
import struct
import subprocess
import tempfile
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from corpus import Failure, Job, started
from truth import Truth, image_base

# sampcov has analysed the program once it wants a CPU for less than this share of the time.
IDLE_SHARE = 0.25


@dataclass(frozen=True)
class Estimate:
    value: int
    low: int
    high: int
    min_runs: int = 1


@dataclass(frozen=True)
class Claims:
    # The start of each block that sampcov calls covered.
    covered: set[int]
    # The program's blocks, as the truth cuts them, that lie outside those.
    not_seen: set[int]
    estimate: Estimate | None

    @property
    def min_runs(self) -> int:
        return self.estimate.min_runs if self.estimate else 1


@dataclass(frozen=True)
class Score:
    recall: float
    false_blocks: int
    estimate: Estimate | None
    # The covered blocks, plus the others that ran `min_runs` times.
    true_value: int

    @property
    def interval_holds(self) -> bool:
        return bool(self.estimate and self.estimate.low <= self.true_value <= self.estimate.high)


def wait_until_idle(pid: int) -> None:
    def is_running(thread: Path) -> bool:
        try:
            return (thread / "stat").read_text().rpartition(") ")[2].startswith("R")
        except OSError:
            return False

    looks: deque[bool] = deque([True] * 40, maxlen=40)
    while mean(looks) >= IDLE_SHARE:
        time.sleep(0.015)
        looks.append(any(map(is_running, Path(f"/proc/{pid}/task").iterdir())))


def record(sampcov: Path, job: Job, blocks: set[int], keep: Path | None) -> Claims:
    with tempfile.TemporaryDirectory() as folder, started(job) as server:
        drcov, report, log = (Path(folder, name) for name in ("out.drcov", "out.json", "log"))
        command: list[str | Path] = [sampcov, "attach", str(server.process.pid), "--no-tui"]
        command += ["--module", job.executable.name, "--include", "*", "-o", keep or "/dev/null"]
        command += ["--export", f"drcov={drcov}", "--export", f"json={report}"]
        with log.open("w") as sink, subprocess.Popen(command, stdout=sink, stderr=sink) as process:
            try:
                wait_until_idle(process.pid)
                server.serve()
            finally:
                process.send_signal(signal.SIGINT)
        if not report.exists():
            raise Failure(f"sampcov failed on {job.workload.name}: {log.read_text()}")
        estimate = json.loads(report.read_text())["totals"]["blocks"]["estimate"]
        entries = re.split(rb"BB Table: \d+ bbs\n", drcov.read_bytes(), maxsplit=1)[1]

    base = image_base(job.executable)
    sizes = {base + offset: size for offset, size, _ in struct.iter_unpack("<IHH", entries)}
    inside = {start + offset for start, size in sizes.items() for offset in range(size)}
    return Claims(set(sizes), blocks - inside, estimate and Estimate(**estimate))


def limits(recordings: list[Claims]) -> dict[int, int]:
    """How far the runs of each block must be counted to score all these recordings."""
    needed = {address: 1 for claims in recordings for address in claims.covered}
    for claims in sorted(recordings, key=lambda claims: claims.min_runs):
        needed.update(dict.fromkeys(claims.not_seen, claims.min_runs))
    return needed


def score(claims: Claims, truth: Truth) -> Score:
    found, missed = claims.covered & truth.runs.keys(), claims.not_seen & truth.runs.keys()
    frequent = sum(truth.runs[address] >= claims.min_runs for address in missed)
    return Score(
        recall=len(found) / (len(found) + len(missed)),
        false_blocks=len(claims.covered - found - truth.ran_in_warm_up),
        estimate=claims.estimate,
        true_value=len(claims.covered) + frequent,
    )
