"""Starts processes, and measures what they use."""

import contextlib
import os
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

PATIENCE = 600
QUIET = {"NML_DISABLE_USAGE_LOGGING": "1", "DO_NOT_TRACK": "1", "MLFLOW_DISABLE_TELEMETRY": "true", "RUST_LOG": "warn"}


class Failure(Exception):
    """A measurement that cannot be trusted."""


@dataclass(frozen=True)
class Usage:
    cpu: float
    wall: float
    peak_mb: float
    output: str = ""


class Process:
    """It is killed when its `with` block ends, unless it has ended by then."""

    def __init__(self, command: Sequence[object], environment: Mapping[str, str] | None = None) -> None:
        self.command = [str(word) for word in command]
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.started = time.monotonic()
        variables = {**os.environ, **QUIET, **(environment or {})}
        self.child = subprocess.Popen(self.command, env=variables, stdout=self.log, stderr=subprocess.STDOUT)
        self.watcher = threading.Thread(target=self.await_end, daemon=True)
        self.watcher.start()
        self.peak = 0.0

    def await_end(self) -> None:
        """Leaves the process for `finish` to collect, with its usage."""
        with contextlib.suppress(ChildProcessError):
            os.waitid(os.P_PID, self.child.pid, os.WEXITED | os.WNOWAIT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.child.kill()
        self.child.wait()
        self.log.close()

    def output(self) -> str:
        return os.pread(self.log.fileno(), 1 << 24, 0).decode(errors="replace")

    def failure(self, what: str) -> Failure:
        return Failure(f"{' '.join(self.command)} {what}:\n{self.output()[-3000:]}")

    def cpu(self) -> float:
        """The seconds that all its threads have used so far."""
        times = psutil.Process(self.child.pid).cpu_times()
        return times.user + times.system

    def megabytes(self, field: str = "VmRSS") -> float:
        lines = Path(f"/proc/{self.child.pid}/status").read_text().splitlines()
        return next((int(line.split()[1]) * 1024 / 1e6 for line in lines if line.startswith(field)), 0)

    def has_ended(self, within: float) -> bool:
        # The peak that wait4 gives would include this driver's own memory, from before the exec.
        self.peak = max(self.peak, self.megabytes("VmHWM"))
        self.watcher.join(within)
        return not self.watcher.is_alive()

    def until(self, what: str, condition: Callable[[], object], every: float = 0.05) -> float:
        """Waits for a condition while it runs. Returns the seconds since it started."""
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if self.has_ended(every) or time.monotonic() > deadline:
                raise self.failure(f"never reached {what}")
        return time.monotonic() - self.started

    def finish(self) -> Usage:
        while not self.has_ended(0.02):
            pass
        wall = time.monotonic() - self.started
        _, status, used = os.wait4(self.child.pid, 0)
        self.child.returncode = os.waitstatus_to_exitcode(status)
        if self.child.returncode:
            raise self.failure(f"exited with {self.child.returncode}")
        return Usage(used.ru_utime + used.ru_stime, wall, self.peak, self.output())

    def stop(self) -> Usage:
        self.child.terminate()
        return self.finish()


def warm(files: Iterable[Path]) -> None:
    """Reads files into the page cache, or whichever contender came first would pay for that."""
    for path in files:
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass


def measure(*command: object, environment: Mapping[str, str] | None = None) -> Usage:
    warm(argument for argument in command if isinstance(argument, Path) and argument.is_file())
    with Process(command, environment) as process:
        return process.finish()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def listens(port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False
