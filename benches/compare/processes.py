"""Child processes that are measured, and always reaped."""

import os
import re
import select
import signal
import subprocess
import termios
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

Command = Sequence[str | Path]

# Seconds after which a command counts as hung.
PATIENCE = 600


class Failure(Exception):
    """A row cannot be measured."""


@dataclass
class Usage:
    seconds: float
    peak_megabytes: float


class Child:
    """A process in a group of its own. Leaving a `with` block kills the group."""

    def __init__(self, command: Command, streams: tuple[int, int, int]) -> None:
        self.command = " ".join(map(str, command))
        self.started = time.monotonic()
        self.process = subprocess.Popen(
            command,
            stdin=streams[0],
            stdout=streams[1],
            stderr=streams[2],
            env=os.environ | {"TERM": "xterm-256color"},
            start_new_session=True,
            text=True,
        )
        self.pid = self.process.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.process.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)
            self.process.wait()

    def read_line(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        if not line:
            raise Failure(f"{self.command} ended early")
        return line

    def send_line(self) -> None:
        print(file=self.process.stdin, flush=True)

    def cpu_seconds(self) -> float:
        # This is the clock that clock_getcpuclockid(3) returns.
        return time.clock_gettime(~self.pid << 3 | 2)

    def megabytes(self) -> float:
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGESIZE") / 1e6

    def finish(self, interrupt: bool = False) -> Usage:
        """Waits for the end. The time counts from the interrupt, or else from the start."""
        since = time.monotonic() if interrupt else self.started
        if interrupt:
            os.kill(self.pid, signal.SIGINT)
        watchdog = threading.Timer(PATIENCE, os.killpg, [self.pid, signal.SIGKILL])
        watchdog.daemon = True
        watchdog.start()
        _, status, usage = os.wait4(self.pid, 0)
        seconds = time.monotonic() - since
        watchdog.cancel()
        self.process.returncode = os.waitstatus_to_exitcode(status)
        if self.process.returncode not in (0, -signal.SIGINT):
            said = Path("stderr").read_text(errors="replace")[-500:]
            raise Failure(f"{self.command} ended with {self.process.returncode}: {said}")
        return Usage(seconds, usage.ru_maxrss * 1024 / 1e6)


def start(command: Command) -> Child:
    """Starts a command that writes to the files `stdout` and `stderr`."""
    with open("stdout", "w") as stdout, open("stderr", "w") as stderr:
        return Child(command, (subprocess.DEVNULL, stdout.fileno(), stderr.fileno()))


def run(command: Command) -> Usage:
    with start(command) as child:
        return child.finish()


def output_of(command: Command) -> str:
    run(command)
    return Path("stdout").read_text(errors="replace")


@contextmanager
def target(command: Command) -> Iterator[Child]:
    """Starts a program to profile, and waits for its first line."""
    with Child(command, (subprocess.PIPE, subprocess.PIPE, subprocess.DEVNULL)) as child:
        child.read_line()
        yield child


class Screen:
    """A command on a pseudo-terminal."""

    def __init__(self, child: Child, terminal: int) -> None:
        self.child = child
        self.terminal = terminal

    def read(self, seconds: float) -> Iterator[bytes]:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            if select.select([self.terminal], [], [], left)[0]:
                chunk = b""
                with suppress(OSError):
                    chunk = os.read(self.terminal, 1 << 16)
                if not chunk:
                    raise Failure(f"{self.child.command} ended early")
                yield chunk

    def watch(self, seconds: float) -> None:
        for _ in self.read(seconds):
            pass

    def seconds_until(self, pattern: str) -> float:
        """The time from the command's start until it draws a match."""
        drawn = b""
        for chunk in self.read(60):
            drawn = drawn[-200:] + chunk
            if re.search(pattern.encode(), drawn):
                return time.monotonic() - self.child.started
        raise Failure(f"{self.child.command} did not show {pattern}")


@contextmanager
def screen(command: Command) -> Iterator[Screen]:
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (40, 140))
    # A session leader that opens a terminal gets it as its controlling one.
    adopt = f'exec "$@" <>{os.ttyname(theirs)}'
    with open(ours, "rb"), Child(["sh", "-c", adopt, "sh", *command], (theirs,) * 3) as child:
        os.close(theirs)
        yield Screen(child, ours)
