"""A peer: NannyML with Jensen-Shannon on every column, PCA reconstruction error and CBPE.

Arguments: `fit REFERENCE FITTED` once, and then `check EVENTS FITTED`.
"""

import os
import pickle
import sys
import warnings
from pathlib import Path

os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"

import nannyml
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from w20 import CATEGORICAL, NUMERIC, read_json

FEATURES = NUMERIC + CATEGORICAL
WATCHED = [*FEATURES, "prediction", "score"]
CATEGORIES = [f"v{number}" for number in range(50)]
# Five minutes of events. Chunks by size spare it sorting by time.
CHUNK = 300_000


def read(path: Path, columns: list[str]) -> pd.DataFrame:
    """Categories become integer codes, with which NannyML is several times as fast as with text or pandas' own."""
    if path.suffix == ".parquet":
        rows = pq.read_table(path, columns=columns, read_dictionary=CATEGORICAL).to_pandas()
        return rows.assign(**{name: rows[name].cat.set_categories(CATEGORIES).cat.codes for name in CATEGORICAL})
    codes = pl.col(CATEGORICAL).cast(pl.Enum(CATEGORIES)).to_physical().cast(pl.Int8)
    return read_json(str(path)).select(*columns).pl().with_columns(codes).to_pandas()


def fit(reference: pd.DataFrame) -> list[object]:
    methods = {"continuous_methods": ["jensen_shannon"], "categorical_methods": ["jensen_shannon"]}
    roles = {"y_pred_proba": "score", "y_pred": "prediction", "y_true": "label"}
    calculators = [
        nannyml.UnivariateDriftCalculator(WATCHED, treat_as_categorical=[*CATEGORICAL, "prediction"], **methods),
        nannyml.DataReconstructionDriftCalculator(FEATURES),
        nannyml.CBPE(["roc_auc"], problem_type="classification_binary", **roles),
    ]
    return [calculator.fit(reference) for calculator in calculators]


def check(events: pd.DataFrame, calculators: list[nannyml.CBPE]) -> int:
    """Returns the rows that every calculator judged."""
    judged = []
    for calculator in calculators:
        calculator.chunker = nannyml.SizeBasedChunker(CHUNK, incomplete="keep")
        result = (calculator.estimate if isinstance(calculator, nannyml.CBPE) else calculator.calculate)(events)
        table = result.filter(period="analysis").to_df(multilevel=False)
        # It logs a failure and goes on, which would pass for speed.
        if table.filter(regex="_value$").isna().any(axis=None):
            raise ValueError(f"{type(calculator).__name__} left figures out")
        judged.append(int(table.filter(regex="end_index$").iloc[-1, 0]) + 1)
    return min(judged)


def main(step: str, rows: Path, fitted: Path) -> None:
    warnings.simplefilter("ignore")
    pa.set_cpu_count(1)
    if step == "fit":
        fitted.write_bytes(pickle.dumps(fit(read(rows, [*WATCHED, "label"]))))
    else:
        print(check(read(rows, WATCHED), pickle.loads(fitted.read_bytes())), "events")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
