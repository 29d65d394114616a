"""The generated rules and dashboards, as files."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models import expr, prometheus
from grafana_foundation_sdk.models.dashboard import Dashboard

from project import GENERATED, HERE, ROOT, Json, read, run, write

GENERATE = ROOT / "deploy/monitoring/generate.py"
RULES = read(GENERATED / "prometheus-rules.yaml")["groups"][0]["rules"]


def contents(folder: Path) -> dict[Path, str]:
    return {path.relative_to(folder): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_the_generated_files_are_up_to_date(tmp_path: Path) -> None:
    run(sys.executable, GENERATE, "--output", tmp_path)
    is_current = contents(tmp_path) == contents(GENERATED)
    assert is_current, "run deploy/monitoring/generate.py"


def test_the_generator_takes_another_selector_runbook_and_datasource(tmp_path: Path) -> None:
    options = ["--selector", 'job="ml"', "--runbook-url", "https://example.org/runbook", "--datasource", "mimir"]
    run(sys.executable, GENERATE, "--output", tmp_path, *options)
    run("promtool", "check", "rules", tmp_path / "prometheus-rules.yaml")
    for rule in read(tmp_path / "grafana-alerts.yaml")["groups"][0]["rules"]:
        query = rule["data"][0]
        assert set(re.findall(r'job="(\w+)"', query["model"]["expr"])) == {"ml"}
        assert query["datasourceUid"] == "mimir"
        assert rule["annotations"]["runbook_url"].startswith("https://example.org/runbook#")


def test_the_rules_pass_their_unit_tests() -> None:
    run("promtool", "test", "rules", HERE / "rules.test.yaml")
    cases = (HERE / "rules.test.yaml").read_text()
    assert [rule["alert"] for rule in RULES if rule["alert"] not in cases] == []


def test_every_kind_and_rule_has_a_description_and_a_runbook_entry() -> None:
    kinds = json.loads((ROOT / "schemas/alert.schema.json").read_text())["$defs"]["Kind"]["enum"]
    incident, *others = RULES
    assert set(re.findall(r'eq \$labels.kind "(\w+)"', incident["annotations"]["description"])) == set(kinds)
    anchors = {rule["annotations"]["runbook_url"].split("#")[1] for rule in others}
    assert set(re.findall(r"^### `(\w+)`$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)) == {*kinds, *anchors}


@pytest.mark.parametrize(("title", "metric"), [("Anchor check", "anchor_accuracy"), ("Agreement", "person_agreement")])
def test_the_figures_without_a_window_have_their_panel(title: str, metric: str, tmp_path: Path) -> None:
    board = json.loads((GENERATED / "dashboards/driftline-model.json").read_text())
    [panel] = [panel for panel in board["panels"] if panel["title"] == title]
    given = [
        {"series": f'driftline_check_{part}{{model="m", metric="{name}"}}', "values": "1"}
        for part in ("value", "threshold")
        for name in (metric, "accuracy")
    ]
    found = [{"labels": f'{{metric="{metric}"}}', "value": 1}]
    queries = [re.sub(r"\$\w+", ".*", target["expr"].replace("$model", "m")) for target in panel["targets"]]
    case = {"input_series": given, "promql_expr_test": [{"expr": query, "exp_samples": found} for query in queries]}
    run("promtool", "test", "rules", write(tmp_path / "panel.yaml", {"tests": [{"interval": "1m", **case}]}))


def leaves(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(part, f"{path}/{key}")
    elif value is not None:
        yield path, value


def unknown_to_grafana(written: Json, parsed: object) -> set[tuple[str, object]]:
    """Grafana's own models drop every field that its schema lacks."""
    return set(leaves(written)) - set(leaves(json.loads(JSONEncoder().encode(parsed))))


@pytest.mark.parametrize("file", sorted(GENERATED.glob("dashboards/*.json")), ids=lambda file: file.stem)
def test_grafana_knows_every_field_of_a_dashboard(file: Path) -> None:
    register_default_plugins()
    board = json.loads(file.read_text())
    assert unknown_to_grafana(board, Dashboard.from_json(board)) == set()
    board["panels"][0]["options"]["colourMode"] = "value"
    assert len(unknown_to_grafana(board, Dashboard.from_json(board))) == 1


def test_grafanas_rules_are_the_same_as_those_of_prometheus() -> None:
    converted = read(GENERATED / "grafana-alerts.yaml")["groups"][0]["rules"]
    for theirs, ours in zip(converted, RULES, strict=True):
        query, test = (step["model"] for step in theirs["data"])
        assert (theirs["title"], query["expr"], theirs["for"]) == (ours["alert"], ours["expr"], ours["for"])
        assert theirs.get("labels") == ours.get("labels")
        assert theirs["annotations"].keys() == {"summary", "description", "runbook_url"}
        assert (test["expression"], theirs["condition"]) == (query["refId"], test["refId"])
        assert unknown_to_grafana(query, prometheus.Dataquery.from_json(query)) == set()
        assert unknown_to_grafana(test, expr.TypeThreshold.from_json(test)) == set()
