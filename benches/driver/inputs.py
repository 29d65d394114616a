"""Files of made-up events, which are written once and kept."""

import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from .places import HOME, note
from .shapes import W20, Shape

START = 1_767_225_600_000
MINUTE = 60_000
PANE = 5 * MINUTE
DAY = 24 * 60 * MINUTE
CHUNK_VALUES = 2_000_000


def kept(path: Path, write: Callable[[Path], object]) -> Path:
    """The file at this path, which is written first unless an earlier run did so."""
    if not path.exists():
        note(f"writing {path}")
        path.parent.mkdir(parents=True, exist_ok=True)
        write(unfinished := path.with_name(f"unfinished-{path.name}"))
        unfinished.rename(path)
    return path


def write_lines(path: Path, chunks: Iterator[pl.Series]) -> None:
    with path.open("wb") as file:
        for lines in chunks:
            lines.to_frame().write_csv(file, include_header=False, quote_style="never")


def write_parquet(path: Path, chunks: Iterator[pl.DataFrame]) -> None:
    """With a row group for each chunk, and otherwise as pyarrow writes by default."""
    tables = (rows.to_arrow(compat_level=pl.CompatLevel.oldest()) for rows in chunks)
    with pq.ParquetWriter(path, (first := next(tables)).schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


@dataclass(frozen=True)
class Events:
    """So many events of a shape, spread evenly over a span of time. Every form of them holds the same values."""

    shape: Shape
    count: int
    span: int
    start: int = START
    labelled: bool = False

    def draws(self) -> Iterator[pl.DataFrame]:
        random, step = np.random.default_rng([self.count, self.labelled]), CHUNK_VALUES // max(self.shape.numbers, 40)
        for first in range(0, self.count, step):
            places = np.arange(first, min(first + step, self.count))
            yield self.shape.draw(self.start + places * self.span // self.count, random)

    def rows(self) -> Iterator[pl.DataFrame]:
        return (rows if self.labelled else rows.drop("label") for rows in self.draws())

    def lines(self) -> Iterator[pl.Series]:
        random = np.random.default_rng(self.count)
        return (self.shape.lines(rows, random) for rows in self.rows())

    def path(self, ending: str) -> Path:
        kind = "reference" if self.labelled else "events"
        return HOME / "inputs" / self.shape.name / f"{kind}-{self.count}-in-{self.span // 1000}s.{ending}"

    def json_lines(self) -> Path:
        return kept(self.path("jsonl"), lambda path: write_lines(path, self.lines()))

    def labels(self) -> Path:
        """A label for each event, which comes a minute after it."""
        label = pl.struct("id", pl.col("timestamp") + MINUTE, "label").struct.json_encode()
        chunks = (rows.select(label).to_series() for rows in self.draws())
        return kept(self.path("labels.jsonl"), lambda path: write_lines(path, chunks))

    def parquet(self) -> Path:
        return kept(self.path("parquet"), lambda path: write_parquet(path, self.rows()))


def reference(shape: Shape) -> Events:
    return Events(shape, shape.reference_rows, DAY, START - DAY, labelled=True)


def event_bytes(shape: Shape) -> float:
    return float(np.mean(next(Events(shape, 200, MINUTE).lines()).str.len_bytes().to_numpy()))


def as_many_bytes(shape: Shape, w20_events: int, span: int) -> Events:
    """Events that take about the bytes of so many W20 events."""
    return Events(shape, max(10, round(w20_events * event_bytes(W20) / event_bytes(shape))), span)


def models(shape: Shape, source: Path, settings: Mapping[str, object]) -> list[dict[str, object]]:
    """The `models` of a config, which share one reference."""
    shared = {"task": "binary", "reference": str(source), **shape.settings, **settings}
    return [{"name": name, **shared} for name in shape.model_names]


def write_config(path: Path, config: Mapping[str, object]) -> Path:
    path.write_text(json.dumps(config, indent=1))
    return path
