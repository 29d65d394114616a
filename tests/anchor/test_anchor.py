"""`driftline anchor` against real servers, with nothing tuned."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from sklearn import metrics

import models
from servers import KServe, MLflow, MLServer, Server

DATA = models.payments(200, 2)


class Project:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        DATA.to_parquet(folder / "anchor.parquet")
        DATA.to_csv(folder / "anchor.csv")

    def configure(self, url: str, endpoint: dict[str, str], **anchor: object) -> None:
        anchor = {"data": "anchor.parquet", "endpoint": {"url": url, **endpoint}, **anchor}
        model = {"name": "fraud", "task": "binary", "reference": "anchor.parquet", "anchor": anchor}
        (self.folder / "driftline.yaml").write_text(json.dumps({"models": [model]}))

    def anchor(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [os.environ["DRIFTLINE"], "anchor", *arguments]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)

    def record(self) -> dict[str, float]:
        """The usual value of each metric."""
        recorded = self.anchor("record")
        assert recorded.returncode == 0, recorded.stderr
        print(recorded.stdout)
        stored = json.loads((self.folder / "fraud.anchor.json").read_text())
        return {found["metric"]: found["usual"] for found in stored["metrics"]}

    def causes(self) -> list[str]:
        checked = self.anchor("check", "--json")
        assert checked.stdout, checked.stderr
        causes = json.loads(checked.stdout)["causes"]
        print([cause["summary"] for cause in causes])
        assert checked.returncode == (3 if causes else 0)
        return [cause["metric"] for cause in causes]


@pytest.mark.parametrize("kind", [MLServer, MLflow, KServe])
def test_the_check_is_silent_until_the_deployment_changes(kind: type[Server], tmp_path: Path) -> None:
    server, project, model = kind(tmp_path), Project(tmp_path), models.train()
    project.configure(server.address + server.path, server.settings)
    with server.serving(model):
        usual = project.record()
        assert [project.causes() for _ in range(10)] == [[]] * 10
    labels, scores = DATA["label"], model.predict_proba(DATA)[:, 1]
    assert usual["accuracy"] == pytest.approx(metrics.accuracy_score(labels, scores > 0.5))
    assert usual["log_loss"] == pytest.approx(metrics.log_loss(labels, scores), abs=1e-5)
    assert usual["roc_auc"] == pytest.approx(metrics.roc_auc_score(labels, scores), abs=1e-3)

    assert project.causes() == ["endpoint_failed"]
    with server.serving(models.train(penalty=1000.0)):
        assert {"accuracy", "log_loss", "moved_outputs"} <= set(project.causes())
    with server.serving(models.train(nudge=1e-6)):
        assert project.causes() == ["moved_outputs"]
    with server.serving(models.train(delay=1.0)):
        assert project.causes() == ["duration_seconds"]

    project.configure(server.address + server.path, server.settings, data="anchor.csv")
    with server.serving(models.train()):
        assert project.causes() == [], "neither a restart nor another format of the data is a change"


@pytest.mark.parametrize(
    ("kind", "paths"), [(MLServer, [MLServer.path]), (KServe, [KServe.path, MLServer.path])], ids=["MLServer", "KServe"]
)
def test_numbers_alone_go_as_one_tensor(kind: type[Server], paths: list[str], tmp_path: Path) -> None:
    server, project, model = kind(tmp_path), Project(tmp_path), models.train_on_matrix()
    accuracy = model.score(DATA[models.NUMBERS].to_numpy(), DATA["label"])
    with server.serving(model):
        for path in paths:
            project.configure(server.address + path, {}, features=models.NUMBERS)
            assert project.record()["accuracy"] == pytest.approx(accuracy)
            assert project.causes() == []
