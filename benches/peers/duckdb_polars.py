"""A peer: DuckDB parses, and Polars keeps a histogram of each column for each five minutes, and nothing else.

Arguments: EDGES FILE, or EDGES BROKERS TOPIC GROUP EVENTS.
"""

import gc
import json
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from confluent_kafka import Consumer, Message
from w20 import CATEGORICAL, read_json

FILE_BATCH, TOPIC_BATCH, POLL = 100_000, 20_000, 2000


def parsed(path: str) -> Iterator[pl.DataFrame]:
    return (pl.DataFrame(batch) for batch in read_json(path).to_arrow_reader(FILE_BATCH))


def consumed(brokers: str, topic: str, group: str, events: int) -> Iterator[pl.DataFrame]:
    """Python touches each message only to take its value. A batch goes to DuckDB as JSON Lines in a file in memory."""
    settings = {"bootstrap.servers": brokers, "group.id": group, "auto.offset.reset": "earliest"}
    consumer = Consumer({**settings, "fetch.queue.backoff.ms": 5, "enable.metrics.push": False})
    consumer.subscribe([topic])
    buffer, name = tempfile.mkstemp(dir="/dev/shm")
    os.unlink(name)
    while events > 0:
        values: list[bytes] = []
        while len(values) < min(TOPIC_BATCH, events):
            values += filter(None, map(Message.value, consumer.consume(min(POLL, events - len(values)), 1)))
        events -= len(values)
        os.ftruncate(buffer, os.pwrite(buffer, b"\n".join(values), 0))
        yield from parsed(f"/proc/self/fd/{buffer}")
    consumer.close()


def main(edges_file: str, *source: str) -> None:
    gc.disable()
    edges = json.loads(Path(edges_file).read_text())
    bins = [pl.lit(pl.Series(own)).search_sorted(pl.col(name)).alias(name) for name, own in edges.items()]
    batches = parsed(source[0]) if len(source) == 1 else consumed(source[0], source[1], source[2], int(source[3]))
    histograms: Counter[tuple[object, str, object]] = Counter()
    for batch in batches:
        for (pane,), rows in batch.partition_by("pane", as_dict=True).items():
            for column in rows.select(*bins, *CATEGORICAL, "prediction").get_columns():
                histograms.update({(pane, column.name, key): count for key, count in column.value_counts().iter_rows()})
    print(sum(count for (_, name, _), count in histograms.items() if name == "score"), "events")


if __name__ == "__main__":
    main(*sys.argv[1:])
