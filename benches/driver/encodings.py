"""W20 events in the other formats of a topic. Avro and Protobuf are written a column at a time, for speed."""

import io
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from numpy.typing import NDArray

from .inputs import Events, kept, write_parquet
from .shapes import W20, features_of, plain

# Confluent's prefix for schema 1.
FRAME = bytes([0, 0, 0, 0, 1])
SAMPLE = next(Events(W20, 1, 1).rows())
FEATURES = {name: "double" if SAMPLE[name].dtype == pl.Float64 else "string" for name in features_of(SAMPLE)}


def fixed(values: NDArray[np.generic], width: int) -> pl.Series:
    return pl.Series(np.ascontiguousarray(values).view(f"V{width}").ravel().tolist(), dtype=pl.Binary)


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def varints(numbers: pl.Series) -> pl.Series:
    distinct = numbers.unique()
    return numbers.replace_strict(distinct, pl.Series([varint(number) for number in distinct]))


def joined(*parts: pl.Series | bytes) -> pl.Series:
    return pl.select(sum((pl.lit(part) for part in parts), pl.lit(b""))).to_series()


def doubles(column: pl.Series) -> pl.Series:
    return fixed(column.to_numpy().astype("<f8"), 8)


def avro(rows: pl.DataFrame) -> pl.Series:
    def value(column: pl.Series) -> pl.Series:
        if column.dtype == pl.String:
            return joined(varints(2 * column.str.len_bytes()), column.cast(pl.Binary))
        return doubles(column) if column.dtype == pl.Float64 else varints(2 * column)

    return joined(FRAME, *map(value, rows.get_columns()))


def protobuf(rows: pl.DataFrame) -> pl.Series:
    def field(number: int, column: pl.Series) -> pl.Series:
        if column.dtype == pl.Float64:
            return joined(varint(number << 3 | 1), doubles(column))
        if column.dtype == pl.Int64:
            # proto3 leaves out a zero.
            return joined(varint(number << 3), varints(column)).set(column == 0, b"")
        content = column.cast(pl.Binary)
        return joined(varint(number << 3 | 2), varints(content.bin.size()), content)

    def message(columns: list[pl.Series]) -> pl.Series:
        return joined(*(field(number, column) for number, column in enumerate(columns, 1)))

    roles = rows.drop(FEATURES).get_columns()
    return joined(FRAME + b"\0", message([*roles[:4], message(rows.select(FEATURES.keys()).get_columns()), *roles[4:]]))


def avro_schema() -> str:
    def record(name: str, fields: Mapping[str, object]) -> object:
        return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}

    head = {"id": "string", "timestamp": "long", "model": "string", "version": "string"}
    tail = {"features": record("Features", FEATURES), "prediction": "long", "score": "double"}
    return json.dumps(record("Event", head | tail))


def protobuf_schema() -> str:
    features = " ".join(f"{kind} {name} = {number};" for number, (name, kind) in enumerate(FEATURES.items(), 1))
    return f"""syntax = "proto3";
        message Event {{
          string id = 1; int64 timestamp = 2; string model = 3; string version = 4;
          Features features = 5; int32 prediction = 6; double score = 7;
        }}
        message Features {{ {features} }}"""


def arrow(rows: pl.DataFrame) -> list[bytes]:
    def stream(part: pl.DataFrame) -> bytes:
        part.write_ipc_stream(buffer := io.BytesIO(), compat_level=pl.CompatLevel.oldest())
        return buffer.getvalue()

    return [stream(part) for part in rows.iter_slices(1000)]


def arrays(rows: pl.DataFrame) -> list[bytes]:
    return [f"[{','.join(plain(part))}]".encode() for part in rows.iter_slices(100)]


def cloud_events(rows: pl.DataFrame) -> pl.Series:
    opening = b'{"specversion":"1.0","source":"shop","type":"scored","id":"'
    return joined(opening, rows["id"].cast(pl.Binary), b'","data":', plain(rows).cast(pl.Binary), b"}")


@dataclass(frozen=True)
class Encoding:
    name: str
    title: str
    encode: Callable[[pl.DataFrame], pl.Series | list[bytes]]
    schema: tuple[str, str] | None = None
    envelope: str | None = None

    def messages(self, events: Events) -> Iterator[list[bytes]]:
        chunks = (pl.DataFrame({"message": self.encode(rows)}) for rows in events.rows())
        file = kept(events.path(f"{self.name}.parquet"), lambda path: write_parquet(path, chunks))
        return (batch["message"].to_pylist() for batch in pq.ParquetFile(file).iter_batches(50_000))

    def settings(self, folder: Path) -> dict[str, object]:
        """Its entry under `formats`."""
        if self.schema:
            (path := folder / self.schema[0]).write_text(self.schema[1])
            return {"schema": str(path), "framed": True}
        return {"envelope": self.envelope} if self.envelope else {}


AVRO = Encoding("avro", "Avro", avro, ("event.avsc", avro_schema()))
PROTOBUF = Encoding("protobuf", "Protobuf", protobuf, ("event.proto", protobuf_schema()))
WRAPPINGS = (
    Encoding("arrays", "JSON arrays of 100", arrays),
    Encoding("cloudevents", "CloudEvents", cloud_events, envelope="cloudevents"),
    Encoding("arrow", "Arrow IPC of 1,000 rows", arrow),
)
