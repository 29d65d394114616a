"""Starts real servers on free loopback ports, and waits for things to happen."""

import contextlib
import json
import os
import random
import re
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from project import Failed, compose_services, run

LOOPBACK = "127.0.0.1"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# Below those of outgoing connections, one of which could take a port before its server has started.
PORTS = iter(random.sample(range(20_000, 32_000), 1000))


def free_port() -> int:
    for port in PORTS:
        with contextlib.suppress(OSError), socket.create_server((LOOPBACK, port)):
            return port
    raise OSError("no port is free")


def free_address() -> str:
    return f"{LOOPBACK}:{free_port()}"


def get(url: str) -> str:
    with DIRECT.open(url, timeout=30) as response:
        return str(response.read().decode())


def get_json(url: str) -> dict[str, Any]:
    return dict(json.loads(get(url)))


def wait_for[T](what: str, look: Callable[[], T | None], seconds: float = 120) -> T:
    """Returns the first true answer. A server that is still starting may refuse to give one."""
    deadline, trouble = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            if answer := look():
                return answer
        except (OSError, Failed) as error:
            trouble = error
        time.sleep(0.3)
    raise AssertionError(f"waited {seconds} s for {what}") from trouble


class Processes:
    """Each logs to a file in the folder, and all end with the `with` block."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.running: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name in reversed(list(self.running)):
            self.kill(name)

    def start(self, name: str, *command: object, env: dict[str, str] | None = None) -> None:
        # The kernel ends it even if pytest is killed.
        words = ["setpriv", "--pdeathsig", "KILL", *map(str, command)]
        with (self.folder / f"{name}.log").open("ab") as log:
            self.running[name] = subprocess.Popen(
                words, env=os.environ | (env or {}), cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def wait_until_up(self, name: str, ask: Callable[[], object]) -> None:
        def is_up() -> bool:
            assert self.running[name].poll() is None, f"{name} ended:\n{self.log(name)[-2000:]}"
            return bool(ask())

        wait_for(name, is_up)

    def kill(self, name: str) -> None:
        process = self.running.pop(name)
        process.kill()
        process.wait()

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def log_has(self, name: str, text: str) -> bool:
        return text in self.log(name)


def start_kafka(processes: Processes, *topics: str) -> str:
    """Apache Kafka with the Compose stack's settings, moved to loopback. Returns its address."""
    settings = "\n".join(
        f"{name.removeprefix('KAFKA_').lower().replace('_', '.')}={value}"
        for name, value in compose_services()["kafka"]["environment"].items()
    )
    addresses = {port: free_address() for port in (19092, 9092, 9093)}
    settings = re.sub(r"[\w.]*:(\d+)", lambda found: addresses[int(found[1])], settings)
    properties = processes.folder / "kafka.properties"
    properties.write_text(f"{settings}\nlog.dirs={processes.folder / 'kafka'}\n")

    java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{os.environ['KAFKA_JARS']}/*"]
    java.append("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
    run(*java, "kafka.tools.StorageTool", "format", "-t", "driftline-tests", "-c", properties)
    processes.start("kafka", *java, "kafka.Kafka", properties)

    admin = AdminClient({"bootstrap.servers": addresses[19092], "log_level": 0, "reconnect.backoff.max.ms": 500})
    for created in admin.create_topics([NewTopic(topic, 4) for topic in topics], request_timeout=120).values():
        created.result()
    return addresses[19092]
