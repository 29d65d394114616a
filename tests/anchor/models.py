"""A scikit-learn classifier, and the ways in which a deployment of it may change."""

import time

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

NUMBERS = ["amount", "age"]


def payments(rows: int, seed: int) -> pd.DataFrame:
    dice = np.random.default_rng(seed)
    amount, age = dice.lognormal(3, 0.5, rows), dice.integers(18, 80, rows)
    country = dice.choice(["NL", "DE", "Türkiye"], rows)
    risk = (amount - 22) / 8 - (age - 50) / 20 + (country == "DE") + dice.logistic(size=rows)
    return pd.DataFrame({"amount": amount, "age": age, "country": country, "label": (risk > 1).astype(int)})


def wait(rows: object, seconds: float) -> object:
    time.sleep(seconds)
    return rows


def train(*, penalty: float = 1.0, nudge: float = 0.0, delay: float = 0.0) -> Pipeline:
    """Takes a data frame, with its column of text."""
    data = payments(2000, 1)
    model = make_pipeline(
        FunctionTransformer(wait, kw_args={"seconds": 0.0}),
        make_column_transformer((StandardScaler(), NUMBERS), (OneHotEncoder(), ["country"])),
        LogisticRegression(alpha=penalty),
    ).fit(data.drop(columns="label"), data["label"])
    model[0].kw_args["seconds"] = delay
    model[-1].coef_ *= 1 + nudge
    return model


def train_on_matrix() -> Pipeline:
    data = payments(2000, 1)
    return make_pipeline(StandardScaler(), LogisticRegression()).fit(data[NUMBERS].to_numpy(), data["label"])
