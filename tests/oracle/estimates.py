"""Compares the estimates that need no labels with the realized values, on the four data sets in NannyML's wheel.

    estimates.py DRIFTLINE WHEEL

WHEEL is the file that `pip download --no-deps nannyml==0.13.1` fetches. Each full chunk of rows is one check.
"""

import json
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

START = pd.Timestamp("2026-01-05", tz="UTC")
CHECK = pd.Timedelta("5min")


@dataclass
class DataSet:
    name: str
    files: tuple[str, str, str]  # the reference, the later rows and their labels
    chunk: int
    task: str
    fields: dict[str, str]
    peer_errors: dict[str, float]  # NannyML's own mean absolute errors
    settings: dict[str, Any] = field(default_factory=dict)


SETS = [
    DataSet(
        "census",
        ("employment_MA_reference.pq", "employment_MA_analysis.pq", "employment_MA_analysis_target.pq"),
        5000,
        "binary",
        {"score": "predicted_probability", "label": "employed"},
        {"accuracy": 0.0051, "f1": 0.0066, "roc_auc": 0.0040},
        {"ignore": ["year"]},
    ),
    DataSet(
        "car loan",
        (
            "synthetic_car_loan_reference.csv",
            "synthetic_car_loan_analysis.csv",
            "synthetic_car_loan_analysis_target.csv",
        ),
        5000,
        "binary",
        {"score": "y_pred_proba", "prediction": "y_pred", "label": "repaid"},
        {"accuracy": 0.0031, "f1": 0.0026, "roc_auc": 0.0021},
    ),
    DataSet(
        "multiclass",
        ("mc_reference.csv", "mc_analysis.csv", "mc_analysis_gt.csv"),
        6000,
        "multiclass",
        {"score": "y_pred_proba_*", "prediction": "y_pred", "label": "y_true"},
        {"accuracy": 0.038, "f1": 0.037, "roc_auc": 0.034},
    ),
    DataSet(
        "car price",
        (
            "regression_synthetic_reference.csv",
            "regression_synthetic_analysis.csv",
            "regression_synthetic_analysis_targets.csv",
        ),
        6000,
        "regression",
        {"prediction": "y_pred", "label": "y_true"},
        {"mae": 9.0, "rmse": 13.6},
    ),
]


def load(wheel: str, name: str) -> pd.DataFrame:
    with zipfile.ZipFile(wheel) as archive, archive.open(f"nannyml/datasets/data/{name}") as file:
        return pd.read_parquet(file) if name.endswith(".pq") else pd.read_csv(file)


def errors(driftline: str, wheel: str, data: DataSet) -> dict[str, float]:
    reference, events, labels = (load(wheel, name) for name in data.files)
    events = events.merge(labels, on="id").iloc[: len(events) // data.chunk * data.chunk]
    events = events.assign(timestamp=START + pd.Series(np.arange(len(events)) // data.chunk) * CHECK)
    model = {"name": "m", "task": data.task, "reference": "reference.parquet", "windows": ["5m"], "fields": data.fields}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        reference.to_parquet(folder / "reference.parquet")
        events.to_parquet(folder / "events.parquet")
        (folder / "driftline.yaml").write_text(json.dumps({"models": [model | data.settings]}))
        command = [driftline, "backtest", "events.parquet", "--results", "results.csv"]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        results = pd.read_csv(folder / "results.csv")
    figures = results[results["column"].isna()].pivot(index="window_end", columns="metric", values="value")
    return {name: float((figures[f"estimated_{name}"] - figures[name]).abs().mean()) for name in data.peer_errors}


def main(driftline: str, wheel: str) -> int:
    ratios = []
    print("| Data | Metric | Mean error | NannyML's | Ratio |\n|---|---|---|---|---|")
    for data in SETS:
        for name, error in errors(str(Path(driftline).resolve()), wheel, data).items():
            ratios.append(error / data.peer_errors[name])
            print(f"| {data.name} | `{name}` | {error:.3g} | {data.peer_errors[name]} | {ratios[-1]:.2f} |")
    print(f"mean ratio {np.mean(ratios):.2f}")
    return 0 if np.mean(ratios) <= 1 else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
