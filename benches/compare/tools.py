"""The same jobs, as sampcov and perf each do them. Both work in the current directory."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from processes import Command, Usage, output_of, run


class Tool(Protocol):
    recording: Path

    def record(self, pid: int, *options: str) -> Command:
        """Records until it is interrupted."""

    def dashboard(self, pid: int) -> Command: ...

    def report_lines(self) -> Usage:
        """What it takes, once the recorder has exited, to see hot lines."""

    def whole_stacks(self) -> float:
        """The share of the recorded stacks that reach the thread's entry."""

    def lost_samples(self) -> int: ...


@dataclass
class Sampcov:
    path: Path
    recording: Path = Path("bench.sampcov")

    def record(self, pid: int, *options: str) -> Command:
        return [*self.dashboard(pid), "--no-tui", *options]

    def dashboard(self, pid: int) -> Command:
        return [self.path, "attach", str(pid), "-o", self.recording]

    def report_lines(self) -> Usage:
        # `attach` prints that report before it exits.
        return Usage(0, 0)

    def summary(self) -> Any:
        return json.loads(output_of([self.path, "report", self.recording, "--format", "json"]))

    def total_shares(self) -> dict[str, float]:
        return {it["function"]: it["total"] for it in reversed(self.summary()["hotspots"])}

    def whole_stacks(self) -> float:
        summary = self.summary()
        return float(1 - summary["truncated_stacks"] / summary["samples"])

    def lost_samples(self) -> int:
        return int(self.summary()["lost_samples"])


@dataclass
class Perf:
    path: Path
    recording: Path = Path("perf.data")

    def perf(self, *arguments: str | Path) -> Command:
        # perf keeps a copy of each binary, by default in the home directory.
        return [self.path, "--buildid-dir", Path("build-ids").absolute(), *arguments]

    def sampling(self, pid: int, options: tuple[str, ...] = ()) -> list[str]:
        frequency = () if "-F" in options else ("-F", "999")
        return [*frequency, *options, "--call-graph", "dwarf", "-p", str(pid)]

    def record(self, pid: int, *options: str) -> Command:
        return self.perf("record", "-o", self.recording, *self.sampling(pid, options))

    def dashboard(self, pid: int) -> Command:
        return self.perf("top", *self.sampling(pid))

    def report_lines(self) -> Usage:
        flat = ["--stdio", "--no-children", "-g", "none", "--sort", "symbol,srcline"]
        return run(self.perf("report", "-i", self.recording, *flat))

    def script(self, *options: str) -> str:
        return output_of(self.perf("script", "-i", self.recording, "--no-inline", *options))

    def stacks(self) -> list[list[str]]:
        """The functions of each sample, innermost first."""
        samples = self.script("-F", "ip,sym", "--max-stack", "1000").strip().split("\n\n")
        stacks = (re.findall(r"^\s*[0-9a-f]+ (.*)$", sample, re.MULTILINE) for sample in samples)
        return [stack for stack in stacks if stack]

    def whole_stacks(self) -> float:
        stacks = self.stacks()
        return sum("_start" in stack for stack in stacks) / len(stacks)

    def lost_samples(self) -> int:
        events = self.script("-F", "tid", "-G", "--show-lost-events")
        return sum(map(int, re.findall(r"PERF_RECORD_LOST lost (\d+)", events)))
