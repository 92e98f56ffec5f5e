"""The programs, the server shapes that they run in, and how to build and start them."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
LUA_CRATE = 'lua-src = "=551.1.1"'

# Debian's static libraries put each program's code in the executable.
COMPILER_ARGUMENTS = {
    "expat": "-l:libexpat.a",
    "libxml2": "-I/usr/include/libxml2 -l:libxml2.a -licuuc -llzma -lz",
    "libyaml": "-l:libyaml.a",
    "lua": "-Dluai_makeseed(state)=1 -Dl_randomizePivot()=1",
    "python": "-no-pie -I/usr/include/python3.11 -l:libpython3.11.a -lexpat -lz",
    "sqlite": "-l:libsqlite3.a",
    "tcl": "-I/usr/include/tcl8.6 -l:libtcl8.6.a -lz",
}


class Failure(Exception):
    pass


@dataclass(frozen=True)
class Workload:
    program: str
    shape: str

    @property
    def name(self) -> str:
        return f"{self.program}-{self.shape}"


TUNING = [
    Workload("lua", "busy"),
    Workload("python", "busy"),
    Workload("sqlite", "busy"),
    Workload("expat", "pool"),
    Workload("lua", "periodic"),
    Workload("sqlite", "quiet"),
    Workload("sqlite", "jobs"),
    Workload("sqlite", "thread"),
    Workload("sqlite", "fork"),
]
# Never change sampcov to suit these: their figures stand for programs that it has not met.
SET_ASIDE = [
    Workload("tcl", "busy"),
    Workload("libxml2", "pool"),
    Workload("libxml2", "periodic"),
    Workload("libyaml", "jobs"),
    Workload("tcl", "quiet"),
]


def output(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode != 0:
        raise Failure(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout


def lua_sources(cache: Path) -> list[str | Path]:
    manifest = cache / "lua-source" / "Cargo.toml"
    manifest.parent.mkdir(exist_ok=True)
    manifest.write_text(
        '[workspace]\n[package]\nname = "source"\nedition = "2021"\n[lib]\npath = "none.rs"\n'
        f"[dependencies]\n{LUA_CRATE}\n"
    )
    found = json.loads(
        output("cargo", "metadata", "--format-version=1", "--manifest-path", manifest)
    )
    crate = next(package for package in found["packages"] if package["name"] == "lua-src")
    folder = next(Path(crate["manifest_path"]).parent.glob("lua-5.4.*"))
    return [f"-I{folder}", *sorted(folder.glob("*.c"))]


def is_stale(built: Path, sources: list[Path]) -> bool:
    return not built.exists() or any(it.stat().st_mtime > built.stat().st_mtime for it in sources)


def build(program: str, cache: Path) -> Path:
    executable = cache / program
    sources = [HERE / "programs" / f"{name}.c" for name in ("service", program)]
    if is_stale(executable, sources):
        library = lua_sources(cache) if program == "lua" else []
        arguments = COMPILER_ARGUMENTS[program].split()
        output("gcc", "-O2", "-pthread", "-o", executable, *sources, *library, *arguments, "-lm")
    return executable


@dataclass(frozen=True)
class Job:
    """A fixed sequence of requests to a workload."""

    workload: Workload
    executable: Path
    requests: int
    per_second: int


class Server:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def expect(self, word: str) -> None:
        assert self.process.stdout
        if self.process.stdout.readline().strip() != word:
            raise Failure(f"{self.process.args!r} ended before it was {word}")

    def serve(self) -> None:
        print(file=self.process.stdin, flush=True)
        self.expect("done")


@contextmanager
def started(job: Job, environment: dict[str, str] | None = None) -> Iterator[Server]:
    """A server that has warmed up. Fixed addresses and seeds make it take one path each time."""
    request_file = HERE / "requests" / f"{job.workload.program}.txt"
    settings = {"PYTHONHASHSEED": "0", **(environment or {})}
    command = ["setarch", "-R", "env", *(f"{name}={value}" for name, value in settings.items())]
    command += map(str, [job.executable, request_file, job.workload.shape])
    command += map(str, [job.requests, job.per_second])
    pipe, path = subprocess.PIPE, {"PATH": os.defpath}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=path) as process:
        try:
            server = Server(process)
            server.expect("ready")
            yield server
        finally:
            process.kill()


def requests_per_second(workload: Workload, executable: Path) -> int:
    requests = 200
    while True:
        with started(Job(workload, executable, requests, requests)) as server:
            start = time.monotonic()
            server.serve()
            seconds = time.monotonic() - start
        if seconds > 0.3:
            return round(requests / seconds)
        requests *= 4
