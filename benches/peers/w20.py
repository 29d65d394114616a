"""The columns of a W20 event, and the quickest way that was found to read them from JSON in Python."""

import duckdb

NUMERIC = [f"f{number:02}" for number in range(16)]
CATEGORICAL = ["c0", "c1", "c2", "c3"]
FEATURES = ", ".join([f"{name} DOUBLE" for name in NUMERIC] + [f"{name} VARCHAR" for name in CATEGORICAL])
COLUMNS = {"timestamp": "BIGINT", "prediction": "TINYINT", "score": "DOUBLE", "features": f"STRUCT({FEATURES})"}

database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})


def read_json(path: str) -> duckdb.DuckDBPyRelation:
    """With the types given, so that nothing is sampled and the other fields are skipped."""
    rows = database.read_json(path, format="newline_delimited", columns=COLUMNS)
    return rows.select("timestamp // 300000 AS pane, prediction, score, features.*")
