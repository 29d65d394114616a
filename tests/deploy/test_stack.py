"""Real Prometheus and Alertmanager over two replicas on real Kafka. The tests tell one story, in order."""

import json
import re
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pytest

from project import GENERATED, Json, read, run
from servers import Processes, get, wait_for
from stack import Stack, Webhook

FAULT = {
    "alertname": "DriftlineIncident",
    "model": "fraud",
    "kind": "data_quality",
    "severity": "critical",
    "version": "3",
}
FIRING = "critical data_quality on fraud: account_age_days"


@pytest.fixture(scope="module")
def stack(processes: Processes, shop: Path) -> Iterator[Stack]:
    with Webhook() as webhook:
        started = Stack(processes, shop, webhook)
        wait_for("a check of each model", lambda: started.owner_of("fraud") and started.owner_of("graded"))
        yield started
        webhook.shutdown()


@pytest.fixture(scope="module")
def page(stack: Stack) -> Json:
    """Plants Compose's fault, and returns the alert that reaches the pager."""
    assert not stack.webhook.alerts("pager", "firing", **FAULT)
    stack.start_subscriber("early-subscriber")
    stack.start_service("fault")
    return wait_for("a page", lambda: stack.webhook.alerts("pager", "firing", **FAULT))[0]


def test_a_planted_fault_pages_with_its_column_and_runbook_entry(page: Json) -> None:
    assert page["labels"] == FAULT | {"job": "driftline"}
    assert page["annotations"]["summary"] == "data_quality on fraud version 3"
    assert page["annotations"]["runbook_url"] == "docs/runbook.md#data_quality"
    assert page["annotations"]["columns"].startswith("account_age_days")


@pytest.mark.usefixtures("page")
def test_promtool_passes_the_metrics(stack: Stack) -> None:
    scrapes = [get(f"http://{address}/metrics") for address in stack.replicas.values()]
    assert any("driftline_alert{" in scrape for scrape in scrapes)
    for scrape in scrapes:
        run("promtool", "check", "metrics", stdin=scrape)


@pytest.mark.usefixtures("page")
def test_a_new_subscriber_learns_the_open_incident(stack: Stack) -> None:
    stack.start_subscriber("late-subscriber")
    for name in ("early-subscriber", "late-subscriber"):
        wait_for(name, partial(stack.processes.log_has, name, FIRING))


@pytest.mark.usefixtures("page")
def test_every_series_that_a_rule_reads_exists(stack: Stack) -> None:
    rules = read(GENERATED / "prometheus-rules.yaml")["groups"][0]["rules"]
    selectors = {selector for rule in rules for selector in re.findall(r"driftline_\w+\{.*?\}", rule["expr"])}
    assert len(selectors) > 10
    assert [selector for selector in selectors if not stack.query(selector)] == []
    assert {rule["health"] for rule in stack.ask("rules", {})["groups"][0]["rules"]} == {"ok"}


def test_only_the_model_without_events_is_suspected_of_blindness(stack: Stack) -> None:
    def suspicions() -> list[tuple[str, str | None]]:
        pending = stack.query('ALERTS{alertname!="DriftlineIncident"}')
        return [(alert["metric"]["alertname"], alert["metric"].get("model")) for alert in pending]

    wait_for("one pending alert", lambda: suspicions() == [("DriftlineNoEvents", "silent")], seconds=60)


def fill(text: str, values: dict[str, str]) -> str:
    return re.sub(r"\$(\w+)", lambda name: values[name[1]], text)


def choose(stack: Stack, board: Json, model: str) -> dict[str, str]:
    """The variables as Grafana sets them when the dashboard is opened on a model."""
    values = {"__rate_interval": "1m"}
    for variable in board["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = fill(variable["query"], values).removeprefix("label_values(")[:-1].rsplit(", ", 1)
            offered = stack.ask(f"label/{label}/values", {"match[]": selector})
            # Only Kubernetes gives series a namespace.
            assert offered or label == "namespace", f"nothing to choose for {label}"
            values[variable["name"]] = variable.get("allValue") or (model if model in offered else offered[0])
    return values


@pytest.mark.usefixtures("page")
@pytest.mark.parametrize("file", sorted(GENERATED.glob("dashboards/*.json")), ids=lambda file: file.stem)
def test_every_dashboard_query_returns_data(stack: Stack, file: Path) -> None:
    wait_for("joined labels", lambda: stack.query('driftline_check_threshold{model="graded", metric="ece"}'))
    board = json.loads(file.read_text())
    choices = [choose(stack, board, model) for model in ("fraud", "graded")]

    def has_data(target: Json, values: dict[str, str]) -> bool:
        expr, now = fill(target["expr"], values), time.time()
        span = {"query": expr, "start": now - 60, "end": now, "step": 1}
        return bool(stack.query(expr) if target["instant"] else stack.ask("query_range", span)["result"])

    # The stack has no model server. These two are tested on given series.
    panels = [panel for panel in board["panels"] if panel["title"] not in ("Anchor check", "Agreement")]
    targets = [(panel["title"], target) for panel in panels for target in panel["targets"]]
    assert len(targets) >= 9
    assert [title for title, target in targets if not any(has_data(target, values) for values in choices)] == []


@pytest.mark.usefixtures("page")
def test_an_incident_does_not_flap_when_its_model_moves(stack: Stack) -> None:
    # The rule looks back in steps of five seconds, and this Prometheus scrapes faster than any real one.
    wait_for(
        "the incident to age", lambda: stack.query('driftline_alert{model="fraud", severity="critical"} offset 6s')
    )
    owner = wait_for("an owner", lambda: stack.owner_of("fraud"))
    stack.processes.kill(owner)
    killed_at = time.time()
    wait_for("a gap in the model's series", lambda: not stack.query('driftline_alert{model="fraud"}'))
    wait_for("another owner", lambda: stack.owner_of("fraud") not in (owner, None))

    matchers = ", ".join(f'{name}="{value}"' for name, value in FAULT.items())
    span = {"query": f"absent(ALERTS{{{matchers}}})", "start": killed_at, "end": time.time(), "step": 0.5}
    assert stack.ask("query_range", span)["result"] == []
    assert not stack.webhook.alerts("pager", "resolved", **FAULT)


def test_the_resolution_follows_the_mend(stack: Stack, page: Json) -> None:
    stack.processes.kill("fault")
    resolved = wait_for("the resolution", lambda: stack.webhook.alerts("pager", "resolved", **FAULT))
    assert (resolved[0]["fingerprint"], resolved[0]["startsAt"]) == (page["fingerprint"], page["startsAt"])
    wait_for("no warning in its place", lambda: not stack.query('ALERTS{model="fraud", kind="data_quality"}'))
    wait_for("the subscriber", lambda: stack.processes.log_has("late-subscriber", "data_quality on fraud: back to"))


def test_losing_kafka_starts_the_alert_for_a_blind_monitor(stack: Stack) -> None:
    alert = 'ALERTS{alertname="DriftlineBlind", reason="brokers_unreachable", severity="critical"}'
    assert not stack.query(alert)
    stack.processes.kill("kafka")
    wait_for("the alert to be pending", lambda: stack.query(alert))
