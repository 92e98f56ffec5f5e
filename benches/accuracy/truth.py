"""How often each block of a program runs. This shares no code with sampcov."""

import re
import signal
import struct
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from corpus import HERE, Failure, Job, is_stale, output, started

# As in truth.c.
HEADER = struct.Struct("<2I")
SITE = struct.Struct("<4I")

INSTRUCTION = re.compile(r"^ +([0-9a-f]+):\t(?:(?:notrack|bnd|repz|addr32) )?(.*)$", re.MULTILINE)
PADDING = re.compile(r"(data16 |cs )*nop|xchg +%ax,%ax|int3")
DIRECT = re.compile(r"\w+ +([0-9a-f]+) <")


@dataclass(frozen=True)
class Truth:
    """By ELF address."""

    runs: dict[int, int]
    ran_in_warm_up: set[int]


def block_starts(executable: Path) -> set[int]:
    """The targets of direct jumps and calls, and what follows any jump, call or return."""
    listing = output("objdump", "-d", "--no-show-raw-insn", "-j", ".text", executable)
    instructions, starts, has_ended = set(), set(), True
    for digits, text in INSTRUCTION.findall(listing):
        if PADDING.match(text):
            continue
        address = int(digits, 16)
        instructions.add(address)
        if has_ended:
            starts.add(address)
        has_ended = text.startswith(("j", "call", "ret", "syscall", "ud2", "hlt"))
        if has_ended and (target := DIRECT.match(text)):
            starts.add(int(target[1], 16))
    return starts & instructions


def image_base(executable: Path) -> int:
    headers = output("readelf", "--program-headers", "--wide", executable).splitlines()
    return next(int(row.split()[2], 16) for row in headers if row.split()[:1] == ["LOAD"])


def build_counter(cache: Path) -> Path:
    library, source = cache / "truth.so", HERE / "truth.c"
    if is_stale(library, [source]):
        output("gcc", "-O2", "-shared", "-fPIC", "-Wl,-z,now", "-o", library, source)
    return library


def count_runs(job: Job, counter: Path, limits: dict[int, int]) -> Truth:
    """Serves the job again, and counts the passes over each address up to its limit."""
    with tempfile.NamedTemporaryFile() as file:
        sheet = Path(file.name)
        sites = (SITE.pack(address, limit, 0, 0) for address, limit in sorted(limits.items()))
        sheet.write_bytes(HEADER.pack(len(limits), 0) + b"".join(sites))
        with started(job, {"LD_PRELOAD": str(counter), "TRUTH_SITES": file.name}) as server:
            server.process.send_signal(signal.SIGUSR1)
            while not HEADER.unpack_from(sheet.read_bytes())[1]:
                if server.process.poll() is not None:
                    raise Failure(f"{job.workload.name} died while it was traced")
                time.sleep(0.01)
            server.serve()
        counted = list(SITE.iter_unpack(sheet.read_bytes()[HEADER.size :]))
    return Truth(
        runs={address: runs for address, _, runs, _ in counted if runs},
        ran_in_warm_up={address for address, _, _, ran in counted if ran},
    )
