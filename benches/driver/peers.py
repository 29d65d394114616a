"""The parts that set driftline beside its peers."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from . import tools
from .encodings import AVRO, FEATURES, PROTOBUF
from .inputs import Events, kept, reference
from .places import PEERS
from .processes import Usage, measure
from .product import backtest_trial, load, load_encoded, run_trial, w20
from .session import Session, Timing, Trial, median, said_count
from .shapes import W20

BINS = 20
# More threads finish sooner and use more CPU, which is what is compared.
ONE_THREAD = dict.fromkeys(["POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
JVM = ["-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]


def edges() -> Path:
    """The reference's quantiles, which the peers that keep histograms are handed."""

    def write(path: Path) -> None:
        rows, shares = pl.concat(reference(W20).rows()), np.arange(1, BINS) / BINS
        numeric = [name for name, kind in FEATURES.items() if kind == "double"] + ["score"]
        path.write_text(json.dumps({name: np.quantile(rows[name], shares).tolist() for name in numeric}))

    return kept(reference(W20).path("edges.json"), write)


def peer(events: Events, *command: object) -> Trial:
    return Trial(events.count, lambda: said_count(measure(*command, environment=ONE_THREAD)))


def consumer(session: Session, events: Events, topic: str, *program: object) -> Trial:
    """A peer that is told the brokers, the topic, a new group and the number of events."""
    broker = session.broker

    def run() -> tuple[Usage, int]:
        broker.warm(topic)
        return peer(events, *program, broker.address, topic, broker.fresh("peer"), events.count).run()

    return Trial(events.count, run)


def costs(session: Session, title: str, timings: Mapping[str, Timing]) -> None:
    header = ["Contender", "ns of CPU an event", "Range of the rounds", "CPU seconds, small", "large", "Peak MB"]
    rows = (
        [name, f"{timing.nanoseconds():,.0f}", timing.spread()]
        + [f"{median(runs, 'cpu'):.2f}" for runs in (timing.small, timing.large)]
        + [f"{median(timing.large, 'peak_mb'):,.0f}"]
        for name, timing in timings.items()
    )
    session.table(title, header, rows)


def ratio(timings: Mapping[str, Timing], ours: str, theirs: str, clock: str = "cpu") -> list[str]:
    return [ours, theirs, f"{timings[theirs].nanoseconds(clock) / timings[ours].nanoseconds(clock):.2f}"]


def kafka(session: Session) -> None:
    """`run` on JSON, Avro and Protobuf, beside Kafka Streams, DuckDB with Polars, and a plain rdkafka loop."""
    sizes = w20(session)
    topics = [(events, load(session, events.json_lines())) for events in sizes]
    loaded = [topic for _, topic in topics]
    ours, streams, duckdb, plain = "`run`, JSON", "Kafka Streams", "confluent-kafka, DuckDB and Polars", "Plain loop"
    contenders = {ours: [run_trial(session, events, topic) for events, topic in topics]}
    programs: dict[str, list[object]] = {
        streams: ["java", *JVM, "-cp", tools.streams_class_path(), "Histograms", edges(), session.scratch],
        duckdb: [sys.executable, PEERS / "duckdb_polars.py", edges()],
        plain: [tools.plain_loop()],
    }
    for name, program in programs.items():
        contenders[name] = [consumer(session, events, topic, *program) for events, topic in topics]
    for encoding in (AVRO, PROTOBUF):
        topics = [(events, load_encoded(session, events, encoding)[0]) for events in sizes]
        contenders[f"`run`, {encoding.title}"] = [run_trial(session, *pair, encoding=encoding) for pair in topics]
        loaded += [topic for _, topic in topics]

    timings = session.compare(contenders)
    session.broker.delete(*loaded)
    costs(session, "From Kafka", timings)
    pairs = [(ours, streams), (ours, duckdb), (ours, plain), ("`run`, Avro", ours), ("`run`, Protobuf", ours)]
    header = ["Work", "Beside", "Times its events per CPU-second"]
    session.table("From Kafka, as ratios", header, (ratio(timings, *pair) for pair in pairs))


def files(session: Session) -> None:
    """`backtest` on JSON Lines and Parquet, beside DuckDB with Polars, and NannyML."""
    sizes, fitted = w20(session), session.scratch / "nannyml.pickle"
    nannyml = [tools.nannyml_python(), PEERS / "nannyml_job.py"]
    measure(*nannyml, "fit", reference(W20).parquet(), fitted, environment=ONE_THREAD)
    lines, parquet, duckdb = "`backtest`, JSON Lines", "`backtest`, Parquet", "DuckDB and Polars, JSON Lines"
    contenders = {
        lines: [backtest_trial(session, events, events.json_lines()) for events in sizes],
        duckdb: [peer(size, sys.executable, PEERS / "duckdb_polars.py", edges(), size.json_lines()) for size in sizes],
        "NannyML, JSON Lines": [peer(events, *nannyml, "check", events.json_lines(), fitted) for events in sizes],
        parquet: [backtest_trial(session, events, events.parquet()) for events in sizes],
        "NannyML, Parquet": [peer(events, *nannyml, "check", events.parquet(), fitted) for events in sizes],
    }
    timings = session.compare(contenders)
    costs(session, "From files", timings)
    pairs = [(lines, duckdb), (lines, "NannyML, JSON Lines"), (parquet, "NannyML, Parquet")]
    header = ["Work", "Beside", "Times its events per CPU-second"]
    session.table("From files, as ratios", header, (ratio(timings, *pair) for pair in pairs))


def threads(session: Session) -> None:
    """`backtest` on two threads against one, by the wall clock."""
    forms, sizes = {"JSON Lines": Events.json_lines, "Parquet": Events.parquet}, w20(session)
    timings = session.compare(
        {
            f"{form}, --threads {count}": [
                backtest_trial(session, size, file(size), "--threads", count) for size in sizes
            ]
            for form, file in forms.items()
            for count in (1, 2)
        }
    )

    def row(form: str) -> list[str]:
        one, two = (timings[f"{form}, --threads {count}"] for count in (1, 2))
        whole = median(one.large, "wall") / median(two.large, "wall")
        each = [f"{timing.nanoseconds('wall'):,.0f}" for timing in (one, two)]
        return [form, *each, f"{one.net('wall') / two.net('wall'):.2f}", f"{whole:.2f}"]

    header = ["`backtest`", "Wall ns an event, one thread", "two", "Times as fast", "with start-up"]
    session.table("Threads", header, map(row, forms))
