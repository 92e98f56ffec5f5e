"""Measures what sampcov takes from real servers, beside what it says that it takes.

Two copies of a server share one core and get the same load at the same time, so that the machine's
noise hits both alike. One is watched. The slowdown is its CPU time for each request over the
other's, corrected by that ratio before the attach. Needs two cores, nginx, wrk and PostgreSQL.
"""

import argparse
import json
import os
import re
import shutil
import signal
import socket
import statistics
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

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

    def stop(self) -> None:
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


def cost_ratio(pair: Sequence[Server], seconds: int) -> float:
    """The first server's CPU time for each request, over the second's."""
    before = [server.cpu_seconds() for server in pair]
    clients = [
        subprocess.Popen(
            [*CLIENT_CORE, *server.client(seconds)], stdout=subprocess.PIPE, stderr=QUIET, text=True
        )
        for server in pair
    ]
    outputs = [client.communicate()[0] for client in clients]
    time.sleep(0.2)  # The server reaps the processes that served the clients.
    first, second = (
        (server.cpu_seconds() - start) / int(re.findall(server.REQUESTS, output)[0])
        for server, start, output in zip(pair, before, outputs, strict=True)
    )
    return first / second


def watched(
    sampcov: str, options: list[str], pair: Sequence[Server], seconds: int
) -> tuple[float, float]:
    """The cost ratio under sampcov, and the share that sampcov reports."""
    attach = [sampcov, "attach", str(pair[0].process.pid), "--no-tui", "-o", os.devnull, *options]
    tool = subprocess.Popen(
        [*CLIENT_CORE, *attach, "--export", "json=-"], stdout=subprocess.PIPE, stderr=QUIET
    )
    time.sleep(1)
    before = pair[0].cpu_seconds()
    ratio = cost_ratio(pair, seconds)
    used = pair[0].cpu_seconds() - before
    tool.send_signal(signal.SIGINT)
    return ratio, json.loads(tool.communicate()[0])["health"]["cost_seconds"] / used


def main() -> None:
    servers: dict[str, type[Nginx] | type[Postgres]] = {"nginx": Nginx, "postgres": Postgres}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("servers", nargs="+", choices=list(servers))
    parser.add_argument("--sampcov", default="target/release/sampcov")
    parser.add_argument("--budgets", nargs="+", default=["5%", "1%"])
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.servers:
        pair = [servers[name](), servers[name]()]
        try:
            usual = statistics.median(
                cost_ratio(pair, arguments.seconds) for _ in range(arguments.runs)
            )
            for budget in arguments.budgets:
                options = ["--budget", budget]
                runs = [
                    watched(arguments.sampcov, options, pair, arguments.seconds)
                    for _ in range(arguments.runs)
                ]
                slowdowns = ", ".join(f"{ratio / usual - 1:.1%}" for ratio, _ in sorted(runs))
                reported = statistics.median(share for _, share in runs)
                print(
                    f"{name} at {budget}: measured {slowdowns}; reported {reported:.1%}", flush=True
                )
        finally:
            for server in pair:
                server.stop()


if __name__ == "__main__":
    main()
