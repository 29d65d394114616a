"""Measures driftline beside its peers, and prints Markdown tables.

DRIFTLINE and PLAIN_LOOP name programs to measure in place of release builds. `benches/run lint` lints this code.
"""

import argparse
import contextlib
import importlib.metadata
import platform
import re
import signal
import sys
import tempfile
import time
from pathlib import Path

import psutil

from . import features, live, peers, per_byte
from .places import HOME, PEERS, ROOT, note
from .processes import Failure, measure
from .session import Session
from .tools import driftline

PARTS = {
    "kafka": peers.kafka,
    "files": peers.files,
    "threads": peers.threads,
    "replicas": live.replicas,
    "latency": live.latency,
    "sizing": live.sizing,
    "file-shapes": per_byte.file_shapes,
    "topic-shapes": per_byte.topic_shapes,
    "commands": features.commands,
}
ON_REQUEST = {"join-memory": features.join_memory}


def setting(session: Session) -> str:
    def found(pattern: str, text: str) -> str:
        return next(iter(re.findall(pattern, text)), "unknown")

    processor = found(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = {
        "Linux": platform.release(),
        "Kafka": found(r"kafka_2.13</artifactId>\s*<version>(.*)<", (ROOT / "tests/kafka/pom.xml").read_text()),
        "Kafka Streams": found(r"kafka-streams</artifactId>\s*<version>(.*)<", (PEERS / "streams/pom.xml").read_text()),
        "Java": found(r'"(.*)"', measure("java", "-version").output),
        "Python": platform.python_version(),
        **{name: importlib.metadata.version(name) for name in ("confluent-kafka", "DuckDB", "Polars")},
        "NannyML": found(r"nannyml==(.*)", (PEERS / "nannyml-requirements.txt").read_text()),
    }
    return (
        f"{measure(driftline(), '--version').output.strip()} on {psutil.cpu_count()} cores of {processor} with "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB; {', '.join(' '.join(pair) for pair in versions.items())}. "
        f"Rounds: {session.rounds}. Scale: {session.scale:g}."
    )


def main() -> int:
    parts = PARTS | ON_REQUEST
    listed = "parts:\n" + "\n".join(f"  {name:14}{part.__doc__}" for name, part in parts.items())
    parser = argparse.ArgumentParser("benches/run", None, __doc__, listed, [], argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"the default is all but {', '.join(ON_REQUEST)}")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each contender (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies sizes and durations; 0.05 is a quick try")
    only = f"of the shapes and the sizing, only this one; may be repeated: {', '.join(per_byte.CASES)}"
    parser.add_argument("--only", action="append", default=[], choices=per_byte.CASES, metavar="SHAPE", help=only)
    options = parser.parse_intermixed_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {', '.join(unknown)}; choose from {', '.join(parts)}")
    if options.rounds < 1 or not options.scale > 0:
        parser.error("--rounds and --scale must be above 0")

    # Unwinding ends the broker and whatever else was started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    (results := HOME / "results" / time.strftime("%Y-%m-%dT%H%M%S")).mkdir(parents=True, exist_ok=True)
    failed = []
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=HOME) as scratch, contextlib.ExitStack() as cleanup:
        session = Session(options.rounds, options.scale, options.only, results, Path(scratch), cleanup)
        session.say(setting(session))
        for name in options.parts or PARTS:
            note(f"starting {name}")
            try:
                parts[name](session)
            except Failure as failure:
                note(f"{name} failed: {failure}")
                failed.append(name)
    note(f"the tables and the raw runs are in {results}" + "".join(f"; {name} FAILED" for name in failed))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
