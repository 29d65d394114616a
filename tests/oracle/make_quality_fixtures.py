"""Writes tests/fixtures/quality: labelled predictions of each task, and the metrics that scikit-learn gives them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn import metrics

FOLDER = Path(__file__).parents[1] / "fixtures" / "quality"
START_MS = 1_767_225_600_000
CLASSES = np.array(["bird", "cat", "dog"])
ITEMS, TOP = 40, 5

Figures = dict[str, tuple[float, float]]  # by metric: value, tolerance


def binary(rows: int, seed: int, centre: float, spread: float, cut: float) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    odds = centre + spread * rng.normal(size=rows)
    score = expit(odds).astype(np.float32)
    return pd.DataFrame({"score": score, "prediction": score > cut, "label": rng.random(rows) < expit(0.9 * odds)})


def class_figures(table: pd.DataFrame, average: str) -> Figures:
    truth, said = table["label"], table["prediction"]
    return {
        "accuracy": (metrics.accuracy_score(truth, said), 1e-9),
        "precision": (metrics.precision_score(truth, said, average=average), 1e-9),
        "recall": (metrics.recall_score(truth, said, average=average), 1e-9),
        "f1": (metrics.f1_score(truth, said, average=average), 1e-9),
    }


def binary_figures(reference: pd.DataFrame, table: pd.DataFrame) -> Figures:
    truth, score = table["label"], table["score"].astype(float)
    bins = np.searchsorted(np.quantile(reference["score"], np.arange(1, 10) / 10), score)
    worth = (metrics.confusion_matrix(truth, table["prediction"]) * [[0, -1], [-20, 5]]).sum() / len(table)
    return class_figures(table, "binary") | {
        "roc_auc": (metrics.roc_auc_score(truth, score), 1e-3),
        "average_precision": (metrics.average_precision_score(truth, score), 3e-3),
        "log_loss": (metrics.log_loss(truth, score), 1e-6),
        "brier": (metrics.brier_score_loss(truth, score), 1e-6),
        "ece": ((truth - score).groupby(bins).sum().abs().sum() / len(table), 1e-3),
        "business_value": (worth, 1e-9),
    }


def multiclass(rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    odds = 1.5 * rng.normal(size=(rows, 3)) + [0, 0.5, -1]
    label = CLASSES[(odds + rng.gumbel(size=(rows, 3))).argmax(axis=1)]
    return pd.DataFrame(
        {"score": list(softmax(odds, axis=1)), "prediction": CLASSES[odds.argmax(axis=1)], "label": label}
    )


def multiclass_figures(table: pd.DataFrame) -> Figures:
    truth, scores = table["label"], np.array(table["score"].tolist())
    return class_figures(table, "macro") | {
        "roc_auc": (metrics.roc_auc_score(truth, scores, multi_class="ovr"), 1e-3),
        "average_precision": (metrics.average_precision_score(pd.get_dummies(truth), scores), 3e-3),
        "log_loss": (metrics.log_loss(truth, scores), 1e-6),
        "brier": (metrics.brier_score_loss(truth, scores), 1e-6),
    }


def regression(rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    label = np.exp(rng.normal(12, 1, rows)).round()
    return pd.DataFrame({"prediction": (label * rng.lognormal(0.05, 0.3, rows)).round(), "label": label})


def regression_figures(table: pd.DataFrame) -> Figures:
    truth, said = table["label"], table["prediction"]
    values = {
        "mae": metrics.mean_absolute_error(truth, said),
        "mse": metrics.mean_squared_error(truth, said),
        "rmse": metrics.root_mean_squared_error(truth, said),
        "mape": metrics.mean_absolute_percentage_error(truth, said),
        "bias": (said - truth).mean(),
    }
    return {name: (value, 1e-6 * abs(value)) for name, value in values.items()}


def ranking(rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    appeal = rng.normal(size=(rows, ITEMS)) - np.arange(ITEMS) / 4
    wanted = np.argsort(-appeal - rng.normal(size=(rows, ITEMS)), axis=1)
    label = [items[: rng.integers(1, 9)] for items in wanted]
    return pd.DataFrame({"prediction": list(np.argsort(-appeal, axis=1)), "label": label})


def ranking_figures(table: pd.DataFrame) -> Figures:
    order = np.array(table["prediction"].tolist())
    relevant = np.array([np.isin(np.arange(ITEMS), items) for items in table["label"]])
    ranks = np.argsort(order, axis=1)
    return {
        "ndcg_at_k": (metrics.ndcg_score(relevant, -ranks, k=TOP), 1e-6),
        "precision_at_k": (metrics.precision_score(relevant, ranks < TOP, average="samples"), 1e-6),
        "recall_at_k": (metrics.recall_score(relevant, ranks < TOP, average="samples"), 1e-6),
        "catalogue_coverage": (len(np.unique(order[:, :TOP])) / ITEMS, 0.03),
    }


def main() -> None:
    usual, rare = binary(1500, 1, -1, 1.5, 0.2), binary(3000, 3, -8, 1.5, 0.003)
    cut_low, crowded = binary(2000, 2, -2, 0.5, 0.2), binary(20_000, 4, -7.5, 1.7, 0.003)
    cases = {
        "binary": (usual, cut_low, binary_figures(usual, cut_low)),
        "rare": (rare, crowded, binary_figures(rare, crowded)),
        "multiclass": (multiclass(600, 5), multiclass(1200, 6), multiclass_figures(multiclass(1200, 6))),
        "regression": (regression(500, 7), regression(1000, 8), regression_figures(regression(1000, 8))),
        "ranking": (ranking(200, 9), ranking(300, 10), ranking_figures(ranking(300, 10))),
    }
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, (reference, events, _) in cases.items():
        reference.to_parquet(FOLDER / f"{name}-reference.parquet", compression="zstd")
        events.assign(timestamp=START_MS).to_parquet(FOLDER / f"{name}-events.parquet", compression="zstd")
    expected = {
        name: {metric: list(map(float, pair)) for metric, pair in case[2].items()} for name, case in cases.items()
    }
    (FOLDER / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
