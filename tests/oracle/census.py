"""Sends real predictions through a real broker, and compares `run` with `backtest` and with /metrics.

    census.py DRIFTLINE WHEEL BROKERS TOPIC

WHEEL is the file that `pip download --no-deps nannyml==0.13.1` fetches. It holds NannyML's US census employment data:
a model's predictions on the American Community Survey. TOPIC must exist and be empty. The topics are read with kcat.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
import zipfile
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import pandas as pd

START = pd.Timestamp("2026-01-05", tz="UTC")
MINUTE = timedelta(minutes=1)
NUMERIC = ["AGEP"]
Row = dict[str, Any]


def load(wheel: Path, part: str) -> pd.DataFrame:
    with zipfile.ZipFile(wheel) as archive:
        name = next(name for name in archive.namelist() if f"employment_MA_{part}." in name)
        return pd.read_parquet(archive.open(name))


def write_inputs(folder: Path, wheel: Path, brokers: str, topic: str) -> int:
    reference, events = load(wheel, "reference"), load(wheel, "analysis")
    reference.to_parquet(folder / "reference.parquet")
    # The data has no timestamps. At two rows a second it fills more than the longest window.
    events.assign(timestamp=START + pd.to_timedelta(range(len(events)), unit="s") / 2).to_parquet(
        folder / "events.parquet"
    )
    model = {
        "name": "census",
        "task": "binary",
        "reference": "reference.parquet",
        "topic": topic,
        "fields": {"score": "predicted_probability", "label": "employed"},
        "ignore": ["year"],
        "categorical": [name for name in events.columns if name.isupper() and name not in NUMERIC],
    }
    config = {"kafka": {"brokers": brokers, "prefix": topic}, "http": {"listen": "127.0.0.1:19464"}, "models": [model]}
    (folder / "driftline.yaml").write_text(json.dumps(config))
    return len(events)


def read_topic(brokers: str, topic: str) -> list[Any]:
    command = ["kcat", "-C", "-e", "-q", "-b", brokers, "-t", topic, "-X", "isolation.level=read_committed"]
    return [json.loads(line) for line in subprocess.run(command, check=True, capture_output=True).stdout.splitlines()]


def scrape(driftline: str, folder: Path) -> dict[str, float]:
    """Starts a replica, which takes over the finished run's state, and reads its series."""
    with subprocess.Popen([driftline, "run"], cwd=folder) as replica:
        text = ""
        for _ in range(300):
            time.sleep(0.2)
            with urllib.request.urlopen("http://127.0.0.1:19464/metrics") as response:
                text = response.read().decode()
            if "driftline_check_value" in text:
                break
        replica.terminate()
    return {name: float(value) for name, value in re.findall(r"^(driftline_.*) (\S+)$", text, re.MULTILINE)}


def same(what: str, ours: list[Row], theirs: list[Row]) -> bool:
    agree = bool(theirs) and sorted(map(json.dumps, ours)) == sorted(map(json.dumps, theirs))
    print(f"{what}: {len(ours)} from run, {len(theirs)} from backtest, {'identical' if agree else 'DIFFERENT'}")
    return agree


def metrics_agree(series: dict[str, float], events: int, alerts: list[Row], results: list[Row]) -> bool:
    def window(row: Row) -> str:
        minutes = (datetime.fromisoformat(row["window_end"]) - datetime.fromisoformat(row["window_start"])) // MINUTE
        return f"{minutes}m" if minutes < 60 else f"{minutes // 60}h"

    labels = 'driftline_check_value{{column="{}",metric="{}",model="census",version="",window="{}"}}'
    latest = [row for row in results if row["checked_at"] == results[-1]["checked_at"]]
    expected = {labels.format(row["column"] or "", row["metric"], window(row)): row["value"] for row in latest}
    values = {name: value for name, value in series.items() if name.startswith("driftline_check_value")}
    standing = sum({alert["incident"]: alert["status"] != "resolved" for alert in alerts}.values())
    checks = [
        len(values) > 100 and all(expected[name] == value for name, value in values.items()),
        series['driftline_events_total{model="census",outcome="accepted"}'] == events,
        sum(name.startswith("driftline_alert") for name in series) == standing,
    ]
    print(f"/metrics: {len(values)} figures, {events} events, {standing} standing incidents; agree: {checks}")
    return all(checks)


def main(driftline: str, wheel: str, brokers: str, topic: str) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        folder, driftline = Path(scratch), str(Path(driftline).resolve())
        events = write_inputs(folder, Path(wheel), brokers, topic)
        backtest = "backtest events.parquet --alerts alerts.jsonl --results results.jsonl"
        for command in [backtest, f"send events.parquet --topic {topic}", "run --until-end"]:
            subprocess.run([driftline, *command.split()], cwd=folder, check=True)
        files = ((folder / f"{name}.jsonl").read_text().splitlines() for name in ["alerts", "results"])
        alerts, results = ([json.loads(line) for line in lines] for lines in files)
        rows = [row for array in read_topic(brokers, f"{topic}.results") for row in array]
        agreed = [
            same("alerts", read_topic(brokers, f"{topic}.alerts"), alerts),
            same("results", rows, results),
            metrics_agree(scrape(driftline, folder), events, alerts, results),
        ]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
