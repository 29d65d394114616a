"""driftline, through the commands and the HTTP interface that its users call."""

import json
import re
import time
import urllib.request
from collections.abc import Mapping, Sequence
from pathlib import Path

from .encodings import Encoding
from .inputs import Events
from .processes import Process, Usage, free_port, measure
from .session import Session, Trial, said_count
from .shapes import W20
from .tools import driftline

Models = Sequence[Mapping[str, object]]

# Every check of a classifier has the first. Parsing only their rows spares reading gigabytes as JSON.
COUNTING = re.compile(rb'"metric":"(?:mean_confidence|label_coverage)"')


def send(session: Session, topic: str, file: Path, *options: object, compression: str = "none") -> Process:
    kafka = {"brokers": session.broker.address, "properties": {"compression.type": compression}}
    config = session.config(kafka=kafka, models=[{"name": "fraud", "task": "binary", "reference": str(file)}])
    return Process([driftline(), "send", file, "--config", config, "--topic", topic, *options])


def load(session: Session, file: Path, compression: str = "none") -> str:
    """A new topic that holds a file's lines."""
    with send(session, topic := session.broker.topic("events"), file, compression=compression) as sender:
        sender.finish()
    return topic


def load_encoded(session: Session, events: Events, encoding: Encoding) -> tuple[str, int]:
    """A new topic that holds the events, and the bytes of its messages."""
    topic, size = session.broker.topic("events"), 0
    for messages in encoding.messages(events):
        session.broker.produce(topic, messages)
        size += sum(map(len, messages))
    return topic, size


class Deployment:
    """A prefix of its own, and so a first start."""

    def __init__(self, session: Session, models: Models, **sections: object) -> None:
        self.session, self.prefix = session, session.broker.fresh("driftline")
        kafka = {"brokers": session.broker.address, "prefix": self.prefix, "start": "earliest"}
        join = {"directory": str(session.scratch / "join"), "disk_budget_gb": 100}
        self.sections = {"kafka": kafka, "join": join, "models": models, **sections}

    def start(self, *options: str, instance: str = "first") -> Replica:
        port = free_port()
        config = self.session.config(http={"listen": f"127.0.0.1:{port}"}, **self.sections)
        return Replica([driftline(), "run", "--config", config, "--instance", instance, *options], port)

    def until_end(self) -> Usage:
        with self.start("--until-end") as replica:
            return replica.finish()

    def generate(self, topic: str, rate: float, count: int) -> Process:
        """Traffic like the models' references, which must be rows and no built profiles."""
        options = ["--resample", "--rate", rate, "--count", count]
        return Process(
            [driftline(), "send", "--config", self.session.config(**self.sections), "--topic", topic, *options]
        )

    def checked(self) -> tuple[int, int]:
        """The events in the models' fullest windows, and those of them that have a label."""
        most: dict[tuple[str, str], float] = {}
        for message in self.session.broker.read(f"{self.prefix}.results"):
            for found in COUNTING.finditer(message):
                row = json.loads(message[message.rfind(b"{", 0, found.start()) : message.find(b"}", found.end()) + 1])
                share = (row["value"] or 0) if row["metric"] == "label_coverage" else 1
                if row["segment"] is None:
                    key = row["metric"], row["model"]
                    most[key] = max(most.get(key, 0), row["events"] * share)

        def total(metric: str) -> int:
            return round(sum(events for (of, _), events in most.items() if of == metric))

        return total("mean_confidence"), total("label_coverage")

    def remove(self) -> None:
        self.session.broker.delete(self.prefix)


class Replica(Process):
    def __init__(self, command: Sequence[object], port: int) -> None:
        super().__init__(command)
        self.port = port

    def get(self, path: str) -> bytes:
        """Empty unless it answers with 200."""
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://127.0.0.1:{self.port}{path}"
            ) as answer:
                return bytes(answer.read())
        except OSError:
            return b""

    def timed_get(self, path: str) -> tuple[float, int]:
        started, body = time.perf_counter(), self.get(path)
        if not body:
            raise self.failure(f"did not answer {path}")
        return time.perf_counter() - started, len(body)

    def await_ready(self) -> float:
        return self.until("readiness", lambda: self.get("/readyz"))

    def counted(self) -> int:
        series = re.findall(
            rb'^driftline_events_total\{.*outcome="(?:accepted|late)".*\} (\S+)$', self.get("/metrics"), re.M
        )
        return round(sum(map(float, series)))


def run_trial(
    session: Session, events: Events, topic: str, labels: str | None = None, encoding: Encoding | None = None
) -> Trial:
    """`run --until-end`. With `labels`, an event counts once it has been joined to its label."""
    models = session.models(events.shape, topic=topic, labels={"topic": labels})
    settings = encoding.settings(session.scratch) if encoding else {}

    def run() -> tuple[Usage, int]:
        for name in filter(None, [topic, labels]):
            session.broker.warm(name)
        deployment = Deployment(session, models, formats={topic: settings} if settings else {})
        usage, (checked, labelled) = deployment.until_end(), deployment.checked()
        deployment.remove()
        return usage, labelled if labels else checked

    return Trial(events.count, run)


def backtest_trial(session: Session, events: Events, *arguments: object) -> Trial:
    command = [driftline(), "backtest", "--config", session.config(models=session.models(events.shape)), *arguments]

    def run() -> tuple[Usage, int]:
        usage, counted = said_count(measure(*command))
        if "--labels" in arguments:
            counted = sum(int(count.replace(",", "")) for count in re.findall(r"([\d,]+) joined", usage.output))
        return usage, counted

    return Trial(events.count, run)


def w20(session: Session) -> list[Events]:
    """The small and the large input of the comparisons with peers: a thousand events a second. The small one is long
    enough for a JVM to warm up."""
    return [Events(W20, session.scaled(count), count) for count in (900_000, 3_000_000)]
