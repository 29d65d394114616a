"""The parts that measure a service which keeps running while events arrive."""

import contextlib
import dataclasses
import json
import statistics
import time
from collections.abc import Iterator
from datetime import datetime

import numpy as np
import polars as pl

from . import inputs
from .inputs import PANE, Events, kept, reference, write_lines
from .places import note
from .processes import Failure, Process, Usage
from .product import Deployment, Replica, load, send
from .session import Session, Timing, expect
from .shapes import MODELS, SEGMENTS, W20, WIDE, Shape, plain

RATE = 5000
UNLIMITED = 10**9


def generate(session: Session, shape: Shape, topic: str, rate: int, count: int) -> Process:
    rows = inputs.models(shape, reference(shape).json_lines(), {"topic": topic})
    return Deployment(session, rows).generate(topic, rate, count)


class Fleet:
    """Replicas of one deployment, which share a topic of their own evenly."""

    def __init__(self, session: Session, size: int, cleanup: contextlib.ExitStack) -> None:
        self.session, self.topic, self.sent = session, session.broker.topic("events"), 0
        deployment = Deployment(session, session.models(W20, topic=self.topic))
        cleanup.callback(session.broker.delete, self.topic, deployment.prefix)
        self.replicas = [cleanup.enter_context(deployment.start(instance=str(number))) for number in range(size)]
        self.group = f"{deployment.prefix}.fold"

    def settle(self) -> None:
        for replica in self.replicas:
            replica.await_ready()
            replica.until("an even share", lambda: self.session.broker.is_balanced(self.group, len(self.replicas)))

    def feed(self, rate: int, count: int) -> tuple[float, Usage]:
        """The replicas' CPU seconds from the first event sent to the last one committed, and the sender's usage."""
        before, self.sent = sum(replica.cpu() for replica in self.replicas), self.sent + count
        with generate(self.session, W20, self.topic, rate, count) as sender:
            usage = sender.finish()
        self.replicas[0].until("the topic's end", lambda: self.session.broker.committed(self.group) >= self.sent, 0.1)
        return sum(replica.cpu() for replica in self.replicas) - before, usage


def await_count(replicas: list[Replica], events: int) -> None:
    # Counts are committed every ten seconds.
    deadline = time.monotonic() + 60
    while (counted := sum(replica.counted() for replica in replicas)) < events and time.monotonic() < deadline:
        time.sleep(0.5)
    expect("`run`", counted, events)


def replicas(session: Session) -> None:
    """Three replicas against one, and the load generator that feeds them."""
    loads = {
        "As fast as `send` goes": (UNLIMITED, session.scaled(1_500_000)),
        "50,000 a second": (50_000, session.scaled(300_000)),
    }
    runs: dict[tuple[str, int], list[tuple[float, Usage]]] = {(name, size): [] for name in loads for size in (1, 3)}
    with contextlib.ExitStack() as cleanup:
        fleets = {size: Fleet(session, size, cleanup) for size in (1, 3)}
        for fleet in fleets.values():
            fleet.settle()
            fleet.feed(UNLIMITED, session.scaled(100_000))
        start_ups = [fleets[1].feed(UNLIMITED, 1)[1] for _ in range(session.rounds)]
        for number in range(session.rounds):
            for (name, size), kept_runs in runs.items():
                kept_runs.append(run := fleets[size].feed(*loads[name]))
                session.record(f"{size} replicas, {name}", round=number, events=loads[name][1], cpu=run[0])
        for fleet in fleets.values():
            await_count(fleet.replicas, fleet.sent)

    def row(name: str) -> list[str]:
        count, senders = loads[name][1], [sender for size in (1, 3) for _, sender in runs[name, size]]
        one, three = (statistics.median(cpu for cpu, _ in runs[name, size]) / count * 1e9 for size in (1, 3))
        sending = Timing(count, start_ups, senders)
        cells = [f"{1e9 / sending.nanoseconds('wall'):,.0f}", f"{sending.nanoseconds():,.0f}"]
        return [name, f"{one:,.0f}", f"{three:,.0f}", f"{three / one:.2f}", *cells]

    header = [
        "Load",
        "ns of CPU an event, one replica",
        "three",
        "Ratio",
        "Events sent a second",
        "`send`'s ns an event",
    ]
    session.table("Replicas", header, map(row, loads))


FAULTY = Shape(
    "faulty", "16 models", models=16, reference_rows=20_000, settings={"check_every": "1s", "lateness": "1s"}
)


def faulty_lines(seconds: int) -> Iterator[pl.Series]:
    """Each second, the next model's turn comes to have one column far off for two seconds."""
    for rows in Events(FAULTY, seconds * RATE, seconds * 1000).rows():
        turn = (pl.col("timestamp") - inputs.START) // 1000 - pl.col("model").str.slice(1).cast(pl.Int64)
        spread = rows.select(pl.col("^f..$").std()).row(0, named=True)
        is_off = (turn >= 5) & (turn % FAULTY.models < 2)
        shifts = (
            pl.col(name) + (is_off & (turn // FAULTY.models % len(spread) == place)) * 2 * size
            for place, (name, size) in enumerate(spread.items())
        )
        yield plain(rows.with_columns(shifts))


def latency(session: Session) -> None:
    """The time from a window's closing to its alert on the topic."""
    seconds, topic = session.scaled(150, 30), session.broker.topic("events")
    file = kept(
        Events(FAULTY, seconds * RATE, seconds * 1000).path("jsonl"),
        lambda path: write_lines(path, faulty_lines(seconds)),
    )
    deployment, delays = Deployment(session, session.models(FAULTY, topic=topic)), []
    with deployment.start() as replica:
        replica.await_ready()
        with (
            session.broker.reader(f"{deployment.prefix}.alerts") as alerts,
            send(session, topic, file, "--restamp", "--rate", RATE) as sender,
        ):
            while not sender.has_ended(0):
                if (message := alerts.poll(0.1)) and not message.error():
                    seen, checked = time.time(), json.loads(message.value() or b"")["checked_at"]
                    delays.append((checked, seen - datetime.fromisoformat(checked).timestamp() - 1))
            sender.finish()
        await_count([replica], seconds * RATE)
    session.broker.delete(topic, deployment.prefix)
    session.record("latency", delays=delays)
    if not delays:
        raise Failure("no alert came")
    figures = np.quantile([delay for _, delay in delays], [0.5, 0.9, 0.99, 1], method="higher")
    row = [f"{len(delays):,}", f"{len(dict(delays)):,}", *(f"{1000 * figure:,.0f}" for figure in figures)]
    header = ["Alerts", "Closings that had one", "Median ms", "90th percentile", "99th percentile", "Longest"]
    session.table("From a window's closing to its alert", header, [row])


@dataclasses.dataclass(frozen=True)
class Size:
    """A deployment to size: its rates of events, and the panes of history that it has behind it."""

    shape: Shape
    rates: tuple[int, ...]
    panes: int
    events_a_pane: int


SIZES = (
    Size(W20, (RATE, 500, 50_000), 288, 1000),
    Size(SEGMENTS, (RATE,), 72, 5000),
    Size(WIDE, (500,), 72, 100),
    Size(MODELS, (RATE,), 6, 25_000),
)


def steady(session: Session, replica: Replica, shape: Shape, topic: str, rate: int) -> tuple[float, float, int]:
    """The share of a core that a rate takes between checks, the resident megabytes, and the events that were sent."""
    span, settling = session.scaled(10 if (shape, rate) == (W20, RATE) else 3, 2), 3
    count, shares, memory = rate * (settling + span * session.rounds + 1), [], []
    with generate(session, shape, topic, rate, count) as sender:
        time.sleep(settling)
        for _ in range(session.rounds):
            cpu, wall = replica.cpu(), time.monotonic()
            time.sleep(span)
            shares.append((replica.cpu() - cpu) / (time.monotonic() - wall))
            memory.append(replica.megabytes())
        sender.finish()
    session.record(f"live, {shape.name}", rate=rate, shares=shares, mb=memory)
    return statistics.median(shares), max(memory), count


def sizing(session: Session) -> None:
    """CPU and memory in a steady state; and there a restore, a scrape and the page."""
    loads, serving = [], []
    for size in (size for size in SIZES if session.wants(size.shape.name)):
        note(f"sizing {size.shape.title}")
        panes = session.scaled(size.panes, 2)
        # It ends where the present pane begins, so that what is sent live follows on from it.
        start = (int(time.time() * 1000) // PANE - panes) * PANE
        history = Events(size.shape, panes * size.events_a_pane, panes * PANE, start)
        write_lines(file := session.scratch / "history.jsonl", history.lines())
        topic, sent = load(session, file), history.count
        deployment = Deployment(session, session.models(size.shape, topic=topic))
        check = deployment.until_end().cpu / panes
        with deployment.start() as replica:
            replica.await_ready()
            restore = replica.until("its counts", lambda: replica.counted() >= history.count)  # noqa: B023
            restoring = replica.cpu()
            for rate in size.rates:
                share, memory, count = steady(session, replica, size.shape, topic, rate)
                sent += count
                share += check / (PANE / 1000)
                loads.append(
                    [
                        size.shape.title,
                        f"{rate:,}",
                        str(panes),
                        f"{share:.1%}",
                        f"{memory:,.0f}",
                        f"{1000 * check:,.0f}",
                    ]
                )
            await_count([replica], sent)
            paths = ["/metrics", "/api/models", f"/api/model?name={size.shape.model_names[0]}"]
            answers = [sorted(replica.timed_get(path) for _ in range(9))[4] for path in paths]
            cells = (f"{1000 * seconds:,.1f} ms, {length / 1000:,.0f} kB" for seconds, length in answers)
            serving.append([size.shape.title, f"{restore:.1f}", f"{restoring:.2f}", *cells])
            session.record(f"serving, {size.shape.name}", check=check, restore=restore, cpu=restoring, answers=answers)
        session.broker.delete(topic, deployment.prefix)
    header = ["Shape", "Events a second", "Panes held", "Share of a core", "Resident MB", "ms of CPU a check"]
    session.table("Sizing", header, loads)
    header = ["Shape", "Restore, seconds", "its CPU seconds", "A scrape", "The page's overview", "A model's page"]
    session.table("Restore, scrapes and the page", header, serving)
