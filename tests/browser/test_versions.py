"""Versions side by side, advice, and what follows the checks."""

import json
import math
import random
from pathlib import Path

from playwright.sync_api import Page, expect

import traffic
from conftest import backtest, photograph


def scored(dice: random.Random, flipped: float) -> traffic.Event:
    score = 1 / (1 + math.exp(-2 * dice.gauss(0, 1)))
    label = (dice.random() < score) != (dice.random() < flipped)
    return {
        "x": round(dice.gauss(0, 1), 2),
        "score": round(score, 4),
        "prediction": int(score > 0.5),
        "label": int(label),
    }


def report_on(folder: Path, panes: int) -> str:
    """`old` has two thirds of the traffic, and has lost its touch."""
    dice = random.Random(4)

    def event(index: int) -> traffic.Event:
        version, flipped = ("old", 0.35) if index % 3 else (traffic.CATEGORY, 0.0)
        return {**scored(dice, flipped), "version": version, "timestamp": 1_773_014_400_000 + index * 1000}

    traffic.write_lines(folder / "reference.jsonl", (scored(dice, 0) for _ in range(4000)))
    traffic.write_lines(folder / "events.jsonl", map(event, range(300 * panes)))
    model = {"name": "m", "task": "binary", "reference": "reference.jsonl", "retrain": {"after": "1h"}}
    (folder / "driftline.yaml").write_text(json.dumps({"models": [model]}))
    return backtest(folder)


def test_the_winner_and_the_advice_are_shown(page: Page, tmp_path: Path) -> None:
    page.goto(report_on(tmp_path, 80))
    expect(page.locator("#comparison .sentence")).to_have_text(f"Winnerversion {traffic.CATEGORY} wins on accuracy")
    rows = page.locator("#comparison tbody tr")
    expect(rows.first).to_contain_text("67% 16,00033% 8,000")
    accuracy = rows.filter(has_text="Accuracy").locator("td")
    expect(accuracy.nth(4)).to_contain_text(" to +0.")
    expect(accuracy.last).to_have_text(f"version {traffic.CATEGORY}")
    expect(rows.filter(has_text="Mean confidence").locator("td").last).to_be_empty()
    advice = page.locator("#causes .cause").filter(has_text="Retraining advice")
    expect(advice.locator(".lead")).to_have_text("Retrain the model.")
    expect(advice.locator("code")).to_contain_text("driftline export --model m --version old --from 2026-03-09T")
    photograph(page, "versions")
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_an_hour_is_too_early_to_say(page: Page, tmp_path: Path) -> None:
    page.goto(report_on(tmp_path, 12))
    expect(page.locator("#comparison .sentence")).to_contain_text("No winnertoo early to say")
    expect(page.locator("#comparison tbody tr").filter(has_text="Accuracy")).to_contain_text("too early")
    expect(page.locator("#comparison .interval")).to_have_count(0)


def test_an_anchor_that_reports_before_any_check_has_no_date_in_1970(page: Page, service: str) -> None:
    silent = page.request.get(f"{service}api/model?name=silent").json()
    span = {"start": "2026-03-09T04:00:00Z", "end": "2026-03-09T04:00:00Z", "events": 100}
    figure = {"metric": "anchor_roc_auc", "column": None, "value": 0.7, "lower": 0.8, "upper": 0.82, "status": "alert"}
    empty = {"start": "1970-01-01T00:00:00Z", "step_ms": 0, "verdicts": [], "series": [], "columns": []}
    cause = {"columns": [], "metric": "anchor_roc_auc", "value": 0.7, "threshold": 0.8, "summary": "ROC AUC is 0.7"}
    alert: traffic.Event = {"incident": "i", "kind": "anchor", "severity": "critical", "version": None, "segment": {}}
    alert |= {"opened_at": span["end"], "window": span, "summary": "ROC AUC is 0.7", "causes": [cause]}
    history = {"recent": empty, "long": empty, "incidents": [{"alert": alert}], "forgotten": 0}
    anchored = {"verdict": "critical", "incident": "i", "incidents": [alert], "history": history}
    anchored |= {"followed_up": [{"version": None, "window": span, "figures": [figure]}]}
    page.route("**/api/model?*", lambda route: route.fulfill(json=silent | anchored))
    page.goto(f"{service}#model=silent")
    expect(page.locator("#follow-up tbody td")).to_have_text(["Anchor ROC AUC", "0.7", "under 0.8 or over 0.82"])
    expect(page.locator("#causes")).to_contain_text("100 rows sent 9 Mar 04:00")
    expect(page.locator("#verdict")).to_contain_text("No check of its events has run yet")
    expect(page.locator("main")).not_to_contain_text("1970")
    photograph(page, "anchor")
