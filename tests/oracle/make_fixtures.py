"""Writes tests/fixtures/figures: a small data set, and what SciPy and scikit-learn compute from it.

The tables are written by pandas and pyarrow, so the tests also read other people's encodings.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats
from scipy.linalg import subspace_angles
from scipy.spatial.distance import jensenshannon
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

FOLDER = Path(__file__).parents[1] / "fixtures" / "figures"
START_MS = 1_767_225_600_000
CONTINUOUS = ["normal", "skewed", "offset", "gapped"]
DISCRETE = ["rating"]

Floats = NDArray[np.float64]
Figure = tuple[str, str | None, float, float]  # metric, column, value, tolerance


def table(rows: int, drift: float, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(rows, 1)) * [1, 1, 0, 0.3, 0, 0] + rng.normal(size=(rows, 1)) * [0, drift, 1, 1, 0.2, 0]
    z = z + 0.6 * rng.normal(size=(rows, 6))
    score = 1 / (1 + np.exp(0.5 - (2 - drift) * z[:, 0]))
    return pd.DataFrame(
        {
            "normal": (z[:, 0] + drift).round(4),
            "skewed": np.where(rng.random(rows) < 0.05, np.nan, np.exp(z[:, 1] * (0.6 + drift / 3)).round(3)),
            "offset": (1e9 + 1e-3 * (z[:, 2] - drift)).round(6),
            "gapped": np.where(z[:, 3] > 0.4 - drift, 50 + 5 * z[:, 3], 0).round(2),
            "rating": np.clip(np.round(3 + 1.5 * z[:, 4] + drift), 1, 5),
            "colour": rng.choice(
                ["red", "green", "blue", "grey"], rows, p=[0.5 - drift / 3, 0.3, 0.15, 0.05 + drift / 3]
            ),
            "score": score.round(4),
            "prediction": (score > 0.5).astype(int),
        }
    )


def by_value(column: str, reference: pd.Series[float], window: pd.Series[float]) -> Iterator[Figure]:
    counts = pd.concat([reference.value_counts(), window.value_counts()], axis=1).fillna(0).to_numpy()
    p, q = (counts / counts.sum(axis=0)).T
    yield "jensen_shannon", column, jensenshannon(p, q, base=2), 1e-9
    yield "hellinger", column, float(np.linalg.norm(np.sqrt(p) - np.sqrt(q)) / np.sqrt(2)), 1e-9
    yield "l_infinity", column, np.abs(p - q).max(), 1e-9
    yield "chi2", column, stats.chi2_contingency(counts, correction=False).statistic, 1e-7
    yield "psi", column, stats.entropy(p, q) + stats.entropy(q, p), 1e-9


def by_order(column: str, reference: pd.Series[float], window: pd.Series[float]) -> Iterator[Figure]:
    a, b = reference.dropna(), window.dropna()
    yield "kolmogorov_smirnov", column, stats.ks_2samp(a, b).statistic, 0.008
    yield "wasserstein", column, stats.wasserstein_distance(a, b), 0.005 * a.std()
    yield "missing_share", column, window.isna().mean(), 1e-12


def reconstruction(reference: pd.DataFrame, window: pd.DataFrame) -> Iterator[Figure]:
    """Categories by their frequency in the reference, gaps by the mean, then PCA on standard scores."""
    shares = reference["colour"].value_counts(normalize=True)

    def encode(rows: pd.DataFrame) -> pd.DataFrame:
        return rows[CONTINUOUS + DISCRETE].assign(colour=rows["colour"].map(shares), offset=rows["offset"] - 1e9)

    imputer = SimpleImputer().fit(encode(reference))
    scaler = StandardScaler().fit(imputer.transform(encode(reference)))
    known, new = (scaler.transform(imputer.transform(encode(rows))) for rows in (reference, window))
    pca = PCA(n_components=0.65).fit(known)

    def errors(rows: Floats) -> Floats:
        return np.asarray(np.linalg.norm(rows - pca.inverse_transform(pca.transform(rows)), axis=1))

    yield "pca_reconstruction_error", None, errors(new).mean(), 1e-4
    yield "pca_reconstruction_error_band", None, 3 * errors(known).std() / np.sqrt(len(new)), 1e-4


def own_components(reference: pd.DataFrame, window: pd.DataFrame) -> Iterator[Figure]:
    """PCA of each table's normal scores, both taken on the reference's ranks."""

    def scores(rows: pd.DataFrame) -> Floats:
        ranks = [stats.percentileofscore(reference[c].dropna(), rows[c], kind="mean") / 100 for c in CONTINUOUS]
        normal = np.nan_to_num(stats.norm.ppf(np.clip(np.transpose(ranks), 2e-4, 1 - 2e-4)))
        return np.asarray(StandardScaler().fit_transform(normal))

    known = PCA(n_components=0.65).fit(scores(reference))
    own = PCA(n_components=known.n_components_).fit(scores(window))
    overlap = np.mean(np.cos(subspace_angles(known.components_.T, own.components_.T)) ** 2)
    yield "pca_explained_variance", "numbers", own.explained_variance_ratio_.sum(), 0.005
    yield "pca_rotation", "numbers", np.degrees(np.arccos(np.sqrt(overlap))), 0.5


def confidence(reference: pd.DataFrame, window: pd.DataFrame) -> Iterator[Figure]:
    known, new = (np.maximum(rows["score"], 1 - rows["score"]) for rows in (reference, window))
    yield "mean_confidence", None, new.mean(), 1e-6
    yield "low_confidence_share", None, (new < np.quantile(known, 0.1)).mean(), 0.002


def main() -> None:
    reference, window = table(1200, 0, seed=1), table(800, 0.6, seed=2)
    figures = [*reconstruction(reference, window), *own_components(reference, window), *confidence(reference, window)]
    for column in [*CONTINUOUS, *DISCRETE, "score"]:
        figures += by_order(column, reference[column], window[column])
    for column in [*DISCRETE, "colour", "prediction"]:
        figures += by_value(column, reference[column], window[column])

    FOLDER.mkdir(parents=True, exist_ok=True)
    reference.to_parquet(FOLDER / "reference.parquet", compression="zstd")
    window.insert(0, "timestamp", pd.to_datetime(START_MS + 100 * window.index, unit="ms", utc=True))
    window.to_parquet(FOLDER / "events.parquet")
    window.to_feather(FOLDER / "events.arrow")
    window.to_csv(FOLDER / "events.csv", index=False)
    lines = (json.dumps({"metric": m, "column": c, "value": float(v), "tolerance": t}) for m, c, v, t in figures)
    (FOLDER / "expected.jsonl").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
