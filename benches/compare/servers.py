"""Real servers under load. Two copies share one core and get the same load at the same time, so
that the machine's noise hits both alike. Needs two cores, nginx, wrk, Redis and PostgreSQL.
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Self

CLIENT_CORE, SERVER_CORE = (
    ["taskset", "-c", str(cpu)] for cpu in sorted(os.sched_getaffinity(0))[:2]
)
QUIET = subprocess.DEVNULL


class Server(ABC):
    """A server on a free port of the loopback interface."""

    REQUESTS: str

    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp())
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port: int = probe.getsockname()[1]
        self.process = subprocess.Popen([*SERVER_CORE, *self.command()], stdout=QUIET, stderr=QUIET)
        time.sleep(1)

    @abstractmethod
    def command(self) -> list[str]: ...

    @abstractmethod
    def client(self, seconds: int) -> list[str]: ...

    def cpu_seconds(self) -> float:
        """Of the first process, and of the children that it has reaped."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(") ", 1)[1].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")

    def start_load(self, seconds: float) -> subprocess.Popen[str]:
        command = [*CLIENT_CORE, *self.client(round(seconds))]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=QUIET, text=True)

    def requests(self, output: str) -> int:
        """How many it has served to the client that printed this."""
        return int(re.findall(self.REQUESTS, output)[0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.send_signal(signal.SIGINT)
        self.process.wait()
        shutil.rmtree(self.directory)


class Nginx(Server):
    REQUESTS = r"(\d+) requests in"

    def command(self) -> list[str]:
        (self.directory / "index.html").write_text("text\n" * 200)
        (self.directory / "nginx.conf").write_text(
            "daemon off; master_process off; pid pid; error_log stderr; events {}\n"
            f"http {{ access_log off; server {{ listen 127.0.0.1:{self.port}; root .; }} }}\n"
        )
        return ["nginx", "-p", str(self.directory), "-c", "nginx.conf"]

    def client(self, seconds: int) -> list[str]:
        return ["wrk", "-t1", "-c16", f"-d{seconds}s", f"http://127.0.0.1:{self.port}/"]


class Redis(Server):
    def command(self) -> list[str]:
        where = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", str(self.directory)]
        return ["redis-server", *where, "--save", ""]

    def client(self, seconds: int) -> list[str]:
        load = ["-p", str(self.port), "-c", "16", "-r", "10000", "-n", "1000000000", "-q"]
        return ["timeout", str(seconds), "redis-benchmark", *load, "incr", "key:__rand_int__"]

    def requests(self, output: str) -> int:
        # The client prints nothing when it is cut off, so the server is asked.
        ask = ["redis-cli", "-p", str(self.port)]
        counts = subprocess.check_output([*ask, "info", "stats"], text=True)
        subprocess.run([*ask, "config", "resetstat"], stdout=QUIET, check=True)
        return int(re.findall(r"total_commands_processed:(\d+)", counts)[0])


class Postgres(Server):
    REQUESTS = r"actually processed: (\d+)"

    def __init__(self) -> None:
        super().__init__()
        subprocess.run([*self.pgbench(), "-i"], stdout=QUIET, stderr=QUIET, check=True)

    @staticmethod
    def program(name: str) -> list[str]:
        path = max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
        # PostgreSQL refuses to run as root.
        as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        return [*(as_nobody if os.geteuid() == 0 else []), str(path)]

    def command(self) -> list[str]:
        if os.geteuid() == 0:
            os.chown(self.directory, 65534, 65534)
        data = ["-D", str(self.directory)]
        initdb = [*self.program("initdb"), *data, "-U", "postgres", "--no-sync"]
        subprocess.run(initdb, stdout=QUIET, stderr=QUIET, cwd="/", check=True)
        where = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        return [*self.program("postgres"), *data, *where, "-F"]

    def pgbench(self) -> list[str]:
        where = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres", "postgres"]
        return [*self.program("pgbench"), *where]

    def client(self, seconds: int) -> list[str]:
        return [*self.pgbench(), "--select-only", "--no-vacuum", "-c4", f"-T{seconds}"]


def cost_ratio(pair: Sequence[Server], seconds: float) -> float:
    """The first server's CPU time for each request, over the second's."""
    before = [server.cpu_seconds() for server in pair]
    clients = [server.start_load(seconds) for server in pair]
    outputs = [client.communicate()[0] for client in clients]
    time.sleep(0.2)  # The server reaps the processes that served the clients.
    first, second = (
        (server.cpu_seconds() - start) / server.requests(output)
        for server, start, output in zip(pair, before, outputs, strict=True)
    )
    return first / second
