"""The parts that time whole commands, start-up included."""

import functools
from collections.abc import Callable
from pathlib import Path

import polars as pl

from . import inputs
from .inputs import DAY, PANE, START, Events, reference, write_lines
from .places import note
from .processes import Usage, measure
from .product import Deployment, backtest_trial, send
from .session import Session, expect, median
from .shapes import MODELS, SHAPES, W20, Shape
from .tools import driftline


def start_up(session: Session, shape: Shape, is_built: bool) -> Usage:
    """From a first start until `/readyz` answers."""
    topic = session.broker.topic("events")
    source = session.profile(shape)[0] if is_built else reference(shape).json_lines()
    deployment = Deployment(session, inputs.models(shape, source, {"topic": topic}))
    with deployment.start() as replica:
        wall = replica.await_ready()
        usage = Usage(replica.cpu(), wall, replica.megabytes("VmHWM"))
    session.broker.delete(topic, deployment.prefix)
    return usage


def profile(session: Session, rows: int) -> Usage:
    file = Events(W20, rows, 7 * DAY, START - 7 * DAY, labelled=True).parquet()
    config = session.config(models=inputs.models(W20, file, {}))
    return measure(driftline(), "profile", "--config", config, "--output", session.scratch / "timed.profile")


def backtest(session: Session, panes: int, *output: str) -> Usage:
    events = Events(W20, 200 * panes, panes * PANE)
    options = [*output[:1], *(session.scratch / name for name in output[1:])]
    usage, counted = backtest_trial(session, events, events.json_lines(), *options).run()
    expect("`backtest`", counted, events.count)
    return usage


def commands(session: Session) -> None:
    """Profiling up to ten million rows, start-up, the report and the results."""
    most, week = session.scaled(10_000_000), session.scaled(7 * 288, 24)
    jobs: dict[str, Callable[[], Usage]] = {}
    for rows in (10_000, most):
        jobs[f"`profile`, W20, {rows:,} rows of Parquet"] = functools.partial(profile, session, rows)
    for shape, is_built in [(W20, True), (W20, False), (MODELS, True)]:
        source = "a built profile" if is_built else f"{shape.reference_rows:,} rows"
        jobs[f"Start-up, {shape.title}, from {source}"] = functools.partial(start_up, session, shape, is_built)
    for panes in (12, week):
        for output in [(), ("--report", "report.html"), ("--results", "results.parquet")]:
            name = f"`{' '.join(['backtest', *output[:1]])}`, {panes:,} checks"
            jobs[name] = functools.partial(backtest, session, panes, *output)

    runs: dict[str, list[Usage]] = {name: [] for name in jobs}
    for number in range(session.rounds):
        for name, job in jobs.items():
            runs[name].append(usage := job())
            session.record(name, round=number, cpu=usage.cpu, wall=usage.wall, mb=usage.peak_mb)
            note(f"{name}: {usage.cpu:.2f} s of CPU")
    for shape in (shape for shape in SHAPES if shape.name in session.profiles):
        name = f"`profile`, {shape.title}, {shape.reference_rows:,} rows of JSON Lines, one run"
        runs[name] = [session.profile(shape)[1]]
    cells = (
        [name, f"{median(kept, 'cpu'):.2f}", f"{median(kept, 'wall'):.2f}", f"{median(kept, 'peak_mb'):,.0f}"]
        for name, kept in runs.items()
    )
    session.table("Commands", ["Work", "CPU seconds", "Wall seconds", "Peak MB"], cells)


def join_memory(session: Session) -> None:
    """The memory of fifty million predictions that wait for their labels. It takes ten minutes, and 15 GB of disk."""
    count, broker, step = session.scaled(50_000_000), session.broker, 1_000_000
    score = pl.col("id") % 97 / 100
    label = (pl.col("id") % 101 < 101 * score).cast(pl.Int8)
    moment = START + pl.col("id") // 10

    def file(name: str, rows: int, **columns: pl.Expr) -> Path:
        ids = (pl.int_range(first, min(first + step, rows), eager=True) for first in range(0, rows, step))
        encoded = pl.struct("id", *(value.alias(key) for key, value in columns.items())).struct.json_encode()
        write_lines(path := session.scratch / name, (part.to_frame("id").select(encoded).to_series() for part in ids))
        return path

    topics = {"predictions": broker.topic("events"), "labels": broker.topic("labels")}
    settings = {"topic": topics["predictions"], "labels": {"topic": topics["labels"]}}
    deployment = Deployment(
        session, inputs.models(W20, file("scores.jsonl", 20_000, score=score, label=label), settings)
    )
    steps = {
        "predictions": {"timestamp": moment, "score": score},
        "labels": {"timestamp": moment + DAY, "label": label},
    }
    rows = []
    for name, columns in steps.items():
        with send(session, topics[name], path := file("join.jsonl", count, **columns)) as sender:
            sender.finish()
        path.unlink()
        usage = deployment.until_end()
        session.record(f"join memory, {name}", events=count, cpu=usage.cpu, mb=usage.peak_mb)
        rows.append([f"{count:,} {name}", f"{usage.cpu:.0f}", f"{usage.peak_mb:.0f}"])
    expect("the join", deployment.checked()[1], count)
    broker.delete(deployment.prefix, *topics.values())
    session.table("Join memory", ["Step", "CPU seconds", "Peak MB"], rows)
