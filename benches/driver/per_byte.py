"""The part that sets other shapes of input beside W20, byte for byte."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

from .encodings import WRAPPINGS, Encoding
from .inputs import PANE, Events, as_many_bytes
from .product import backtest_trial, load, load_encoded, run_trial
from .session import Session, Timing, Trial, median
from .shapes import SHAPES, W20, Shape


@dataclass(frozen=True)
class Case:
    title: str
    shape: Shape = W20
    compression: str = "none"
    encoding: Encoding | None = None
    joins: bool = False

    @property
    def is_of_files_too(self) -> bool:
        return self.compression == "none" and not self.encoding


CASES = {
    **{shape.name: Case(shape.title, shape) for shape in SHAPES},
    "join": Case("The label join", joins=True),
    "lz4": Case("lz4 topic", compression="lz4"),
    "zstd": Case("zstd topic", compression="zstd"),
    **{encoding.name: Case(encoding.title, encoding=encoding) for encoding in WRAPPINGS},
}


@functools.cache
def sizes(shape: Shape, small: int, large: int) -> list[Events]:
    """Every shape has the same bytes in each pane, and so the same number of checks for its bytes."""
    return [as_many_bytes(shape, small, PANE), as_many_bytes(shape, large, 3 * PANE)]


def file_bytes(case: Case, events: Events) -> int:
    return sum(file.stat().st_size for file in [events.json_lines(), *([events.labels()] if case.joins else [])])


def of_file(session: Session, case: Case, events: Events) -> tuple[Trial, int]:
    labels = ["--labels", events.labels()] if case.joins else []
    return backtest_trial(session, events, events.json_lines(), *labels), file_bytes(case, events)


def of_topic(session: Session, case: Case, events: Events, topics: list[str]) -> tuple[Trial, int]:
    if case.encoding:
        topic, size = load_encoded(session, events, case.encoding)
    else:
        topic, size = load(session, events.json_lines(), case.compression), file_bytes(case, events)
    labels = load(session, events.labels()) if case.joins else None
    topics += filter(None, [topic, labels])
    return run_trial(session, events, topic, labels, case.encoding), size


def report(session: Session, command: str, prepared: Mapping[str, list[tuple[Trial, int]]]) -> None:
    timings = session.compare({f"{command}, {name}": [trial for trial, _ in pair] for name, pair in prepared.items()})

    def per_byte(name: str) -> float:
        (_, small), (_, large) = prepared[name]
        return timings[f"{command}, {name}"].net() / (large - small) * 1e9

    def row(name: str, timing: Timing) -> list[str]:
        large, size = prepared[name][1]
        each = [f"{size / large.events:,.0f}", f"{timing.nanoseconds():,.0f}", f"{per_byte(name):.2f}"]
        whole = [f"{median(timing.small, 'cpu'):.2f}", f"{median(timing.large, 'peak_mb'):,.0f}"]
        return [CASES[name].title, *each, f"{per_byte(name) / per_byte(W20.name):.2f}", *whole]

    header = ["Shape", "Bytes an event", "ns an event", "ns a byte", "Times W20's", "CPU seconds, small", "Peak MB"]
    session.table(f"Shapes through {command}", header, map(row, prepared, timings.values(), strict=True))


def chosen(session: Session) -> dict[str, tuple[Case, list[Events]]]:
    counts = session.scaled(20_000, 2000), session.scaled(600_000, 10_000)
    cases = {name: case for name, case in CASES.items() if name == W20.name or session.wants(name)}
    return {name: (case, sizes(case.shape, *counts)) for name, case in cases.items()}


def file_shapes(session: Session) -> None:
    """`backtest` on each shape of event."""
    cases = {name: pair for name, pair in chosen(session).items() if pair[0].is_of_files_too}
    prepared = {name: [of_file(session, case, events) for events in both] for name, (case, both) in cases.items()}
    report(session, "`backtest`", prepared)


def topic_shapes(session: Session) -> None:
    """`run` on each shape of event, compression and wrapping."""
    topics: list[str] = []
    cases = chosen(session).items()
    prepared = {name: [of_topic(session, case, events, topics) for events in both] for name, (case, both) in cases}
    report(session, "`run`", prepared)
    session.broker.delete(*topics)
