"""Real model servers on loopback."""

import json
import os
import pickle
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

import mlflow.sklearn
from mlflow.models import infer_signature
from sklearn.pipeline import Pipeline

import models

HERE = Path(__file__).parent


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Server:
    """Serves a model as `fraud`, always at the same address."""

    path: str
    ready: str
    settings: dict[str, str] = {}

    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder / "server", free_port()
        self.address = f"http://127.0.0.1:{self.port}"

    def deploy(self, model: Pipeline) -> list[str]:
        """Saves the model, and gives the command that serves it."""
        raise NotImplementedError

    def is_ready(self) -> bool:
        try:
            with urlopen(self.address + self.ready, timeout=5):
                return True
        except OSError:
            return False

    @contextmanager
    def serving(self, model: Pipeline) -> Iterator[None]:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        log, environment = self.folder / "log", {**os.environ, "PYTHONPATH": str(HERE)}
        with log.open("w") as out:
            process = subprocess.Popen(
                self.deploy(model), cwd=self.folder, env=environment, stdout=out, stderr=out, process_group=0
            )
        try:
            deadline = time.monotonic() + 180
            while not self.is_ready():
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


class MLServer(Server):
    path, ready = "/v2/models/fraud/infer", "/v2/models/fraud/ready"
    settings = {"prediction": "predict", "score": "predict_proba"}

    def deploy(self, model: Pipeline) -> list[str]:
        ports = {"http_port": self.port, "grpc_port": free_port(), "metrics_endpoint": None}
        runtime = {"implementation": "mlserver_sklearn.SKLearnModel", "parameters": {"uri": "model.pickle"}}
        (self.folder / "settings.json").write_text(json.dumps({"host": "127.0.0.1", "parallel_workers": 0, **ports}))
        (self.folder / "model-settings.json").write_text(json.dumps({"name": "fraud", **runtime}))
        (self.folder / "model.pickle").write_bytes(pickle.dumps(model))
        return ["mlserver", "start", "."]


class MLflow(Server):
    path, ready = "/invocations", "/ping"

    def deploy(self, model: Pipeline) -> list[str]:
        mlflow.sklearn.save_model(
            model,
            str(self.folder / "model"),
            signature=infer_signature(models.payments(10, 0).drop(columns="label")),
            pyfunc_predict_fn="predict_proba",
            serialization_format="cloudpickle",
            pip_requirements=[],
        )
        return f"mlflow models serve -m model --env-manager local --host 127.0.0.1 --port {self.port}".split()


class KServe(Server):
    path, ready = "/v1/models/fraud:predict", "/v1/models/fraud"

    def deploy(self, model: Pipeline) -> list[str]:
        (self.folder / "fraud.pickle").write_bytes(pickle.dumps(model))
        return [os.environ["KSERVE_PYTHON"], str(HERE / "serve_kserve.py"), str(self.port)]
