"""The shapes of event that are measured: W20, and others that each differ from it in one way. None drifts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.random import Generator
from numpy.typing import NDArray

ROLES = ("id", "timestamp", "model", "version", "prediction", "score", "label")
FACTORS = 4


def six_digits(values: NDArray[np.float64]) -> NDArray[np.float64]:
    power = 10.0 ** (5 - np.floor(np.log10(np.abs(values))))
    return np.asarray(np.round(values * power) / power)


def features_of(rows: pl.DataFrame) -> list[str]:
    return [name for name in rows.columns if name not in ROLES]


def plain(rows: pl.DataFrame, _: Generator | None = None) -> pl.Series:
    """Each row as compact JSON, with its features in an object of their own."""
    outputs = [name for name in ROLES[4:] if name in rows.columns]
    event = pl.struct(*ROLES[:4], pl.struct(features_of(rows)).alias("features"), *outputs)
    return rows.select(event.struct.json_encode()).to_series()


def members(rows: pl.DataFrame) -> pl.DataFrame:
    """Each value as `"name":value`."""
    return rows.select(pl.struct(name).struct.json_encode().str.slice(1).str.head(-1) for name in rows.columns)


def enclosed(parts: pl.DataFrame, opening: str = "{") -> pl.Series:
    inside = pl.concat_str(pl.all(), separator=",", ignore_nulls=True)
    return parts.select(pl.concat_str(pl.lit(opening), inside, pl.lit("}")).alias("features")).to_series()


def shuffled(rows: pl.DataFrame, random: Generator) -> pl.Series:
    """Every event has its own order of keys, at both levels."""

    def shuffle(parts: pl.DataFrame) -> pl.DataFrame:
        places = random.permuted(np.arange(parts.height * parts.width).reshape(parts.width, -1), axis=0)
        every = pl.concat(parts.get_columns(), rechunk=True)
        return pl.DataFrame({str(place): every.gather(chosen) for place, chosen in enumerate(places)})

    features = enclosed(shuffle(members(rows.select(features_of(rows)))), '"features":{')
    return enclosed(shuffle(members(rows.drop(features_of(rows))).with_columns(features)))


def with_features(rows: pl.DataFrame, features: pl.DataFrame) -> pl.Series:
    return enclosed(members(rows.drop(features_of(rows))).with_columns(enclosed(features, '"features":{')))


def optional(rows: pl.DataFrame, random: Generator) -> pl.Series:
    """Each feature is left out of one event in five."""
    parts = members(rows.select(features_of(rows)))
    present = (pl.when(pl.Series(random.random(rows.height) < 0.8)).then(name).alias(name) for name in parts.columns)
    return with_features(rows, parts.select(present))


def unknown(rows: pl.DataFrame, random: Generator) -> pl.Series:
    """Fields that the reference lacks: nested ones, a list whose length varies, and a key that is seldom the same."""
    if "label" in rows.columns:
        return plain(rows)
    number = pl.lit(pl.Series(random.integers(0, 5000, rows.height)))
    request = pl.struct(
        trace=pl.col("id").str.reverse(),
        client=pl.struct(agent=pl.format("Mozilla/5.0 (X11; Linux x86_64) Build/{}", number), mobile=number % 2 == 0),
        steps=pl.int_ranges(number % 7),
    )
    extra = rows.select(
        request=pl.format('"request":{}', request.struct.json_encode()), flag=pl.format('"flag_{}":true', number)
    )
    return with_features(rows, members(rows.select(features_of(rows))).hstack(extra))


def escaped(rows: pl.DataFrame, _: Generator) -> pl.Series:
    """Escapes in every category and in the numeric columns' keys, as Python's `json.dumps` writes what is not ASCII."""
    values = plain(rows).str.replace_all('":"v', r'":"\"S\u00e3o\" \\ \ud83d\ude00\n', literal=True)
    return values.str.replace_all(r'"f(\d\d)":', r'"gr\u00f6\u00dfe${1}":')


def as_drawn(rows: pl.DataFrame, _: Generator) -> pl.DataFrame:
    return rows


def embedded(rows: pl.DataFrame, random: Generator) -> pl.DataFrame:
    directions = np.random.default_rng(1).normal(size=(12, 768))
    vectors = random.normal(size=(rows.height, 12)) @ directions + random.normal(size=(rows.height, 768))
    return rows.with_columns(embedding=pl.Series(six_digits(vectors / 100)))


def segmented(rows: pl.DataFrame, random: Generator) -> pl.DataFrame:
    return rows.with_columns(region="r" + pl.Series(random.integers(0, 200, rows.height)).cast(pl.String))


def ten_classes(rows: pl.DataFrame, random: Generator) -> pl.DataFrame:
    odds = np.exp(2 * random.normal(size=(rows.height, 10)))
    scores = odds / odds.sum(axis=1, keepdims=True)
    label = (random.random((rows.height, 1)) > scores.cumsum(axis=1)[:, :-1]).sum(axis=1)
    return rows.with_columns(prediction=scores.argmax(axis=1), score=pl.Series(six_digits(scores)), label=label)


@dataclass(frozen=True, eq=False)
class Shape:
    name: str
    title: str
    numbers: int = 16
    categories: Sequence[int] = (3, 8, 20, 50)
    models: int = 1
    reference_rows: int = 100_000
    settings: Mapping[str, object] = field(default_factory=dict)
    alter: Callable[[pl.DataFrame, Generator], pl.DataFrame] = as_drawn
    lines: Callable[[pl.DataFrame, Generator], pl.Series] = plain

    @property
    def model_names(self) -> list[str]:
        return ["fraud"] if self.models == 1 else [f"m{number:03}" for number in range(self.models)]

    def draw(self, times: NDArray[np.int64], random: Generator) -> pl.DataFrame:
        """A labelled row for each time. Its numbers share a few factors, and differ in size by powers of ten."""
        world, count = np.random.default_rng(20), len(times)
        loadings, units = world.normal(size=(FACTORS, self.numbers)), 10 ** world.uniform(-1, 3, self.numbers)
        centres, effects = world.normal(0, 3, self.numbers), world.normal(0, 1.4 / self.numbers**0.5, self.numbers)
        hidden = random.normal(size=(count, FACTORS)) @ loadings + random.normal(0, 0.7, (count, self.numbers))
        score = six_digits(1 / (1 + np.exp(1 - hidden @ effects)))
        columns = {
            "id": pl.Series(np.frombuffer(random.bytes(16 * count).hex().encode(), "S32")).cast(pl.String),
            "timestamp": times,
            "model": pl.Series(self.model_names).gather(random.integers(0, self.models, count)),
            "version": pl.repeat("3", count, eager=True),
            **{f"f{at:02}": values for at, values in enumerate(six_digits((hidden + centres) * units).T)},
            **{
                f"c{at}": "v" + pl.Series(size * random.random(count) ** 2).cast(pl.Int32).cast(pl.String)
                for at, size in enumerate(self.categories)
            },
            "prediction": (score > 0.5).astype(np.int64),
            "score": score,
            "label": (random.random(count) < score).astype(np.int64),
        }
        return self.alter(pl.DataFrame(columns), random)


W20 = Shape("w20", "W20")
WIDE = Shape("wide", "1,000 columns", numbers=800, categories=(3, 8, 20, 50) * 50, reference_rows=10_000)
SEGMENTS = Shape("segments", "200 segments", settings={"segments": ["region"]}, alter=segmented)
MODELS = Shape("models", "500 models", models=500)
SHAPES = (
    W20,
    Shape("shuffled", "Shuffled key order", lines=shuffled),
    Shape("optional", "Optional fields", lines=optional),
    Shape("unknown", "Unknown fields", lines=unknown),
    Shape("escapes", "Escapes", lines=escaped),
    Shape("narrow", "5 columns", numbers=4, categories=(8,)),
    WIDE,
    Shape("embedding", "An embedding of 768", reference_rows=10_000, alter=embedded),
    SEGMENTS,
    MODELS,
    Shape("multiclass", "10 classes", settings={"task": "multiclass"}, alter=ten_classes),
)
