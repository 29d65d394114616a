"""The Compose stack without containers: its own commands and files, on loopback and on a faster clock."""

import json
import sys
import threading
import urllib.parse
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from project import COMPOSE, DRIFTLINE, GENERATED, ROOT, Json, compose_services, read, write
from servers import LOOPBACK, Processes, free_address, get, get_json, start_kafka


class Webhook(ThreadingHTTPServer):
    """Stands in for every receiver of Alertmanager."""

    class Handler(BaseHTTPRequestHandler):
        server: Webhook

        def do_POST(self) -> None:
            self.server.notifications.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    def __init__(self) -> None:
        super().__init__((LOOPBACK, 0), self.Handler)
        self.notifications: list[Json] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def alerts(self, receiver: str, status: str, **labels: str) -> list[Json]:
        sent = [alert for note in self.notifications if note["receiver"] == receiver for alert in note["alerts"]]
        return [alert for alert in sent if alert["status"] == status and labels.items() <= alert["labels"].items()]


def start_alertmanager(processes: Processes, webhook: Webhook) -> str:
    config, address = read(ROOT / "deploy/alertmanager.yaml"), free_address()
    config["route"] |= {"group_wait": "1s", "group_interval": "1s"}
    for receiver in config["receivers"]:
        receiver["webhook_configs"] = [{"url": f"http://{LOOPBACK}:{webhook.server_port}"}]
    processes.start(
        "alertmanager",
        "prometheus-alertmanager",
        f"--config.file={write(processes.folder / 'alertmanager.yaml', config)}",
        "--storage.path=alertmanager",
        f"--web.listen-address={address}",
        "--cluster.listen-address=",
    )
    processes.wait_until_up("alertmanager", lambda: get(f"http://{address}/-/ready"))
    return address


class Stack:
    """Two replicas watch Compose's `fraud`, `graded` with two versions and a topic of labels, and `silent`."""

    def __init__(self, processes: Processes, shop: Path, webhook: Webhook) -> None:
        self.processes, self.folder, self.webhook = processes, processes.folder, webhook
        self.services = compose_services()
        self.brokers = start_kafka(processes, "predictions", "graded", "labels", "silent")
        self.replicas = {name: free_address() for name in ("one", "two")}
        self.write_config(shop / "reference.jsonl")
        for name in self.replicas:
            self.start_replica(name)
        self.alertmanager = start_alertmanager(processes, webhook)
        self.prometheus = self.start_prometheus()
        for name, address in self.replicas.items():
            processes.wait_until_up(name, partial(get, f"http://{address}/readyz"))
        self.start_service("traffic")
        self.send_graded(shop / "reference.jsonl")

    def write_config(self, reference: Path) -> None:
        config = read(COMPOSE / "driftline.yaml")
        fraud = config["models"][0] | {"reference": str(reference), "check_every": "2s", "windows": ["2s", "10s"]}
        unnamed = self.folder / "unnamed.jsonl"
        unnamed.write_text(reference.read_text().replace('"model":"fraud",', ""))
        graded, silent = (
            fraud | {"name": name, "topic": name, "reference": str(unnamed), "segments": []}
            for name in ("graded", "silent")
        )
        config["models"] = [fraud, graded | {"labels": {"topic": "labels"}}, silent]
        config |= {"http": {"listen": "${LISTEN}"}, "join": {"directory": "join"}}
        config["kafka"] |= {"brokers": self.brokers, "start": "earliest"}
        write(self.folder / "driftline.yaml", config)

    def driftline(self, name: str, *arguments: object, listen: str = f"{LOOPBACK}:0") -> None:
        self.processes.start(name, DRIFTLINE, *arguments, env={"LISTEN": listen})

    def start_replica(self, name: str) -> None:
        self.driftline(name, "run", "--instance", name, listen=self.replicas[name])

    def start_service(self, name: str) -> None:
        service = self.services[name]
        self.driftline(name, *service.get("entrypoint", [])[1:], *service["command"])

    def start_subscriber(self, name: str) -> None:
        self.processes.start(name, sys.executable, ROOT / "examples/subscriber.py", self.brokers)

    def send_graded(self, reference: Path) -> None:
        """Among the events are a few of a model that is not watched, so that some are refused."""
        rows = [json.loads(line) for line in reference.read_text().splitlines()]
        labels = [{"id": row["id"], "label": row.pop("label"), "timestamp": 0} for row in rows]
        events = [row | {"model": "graded" if place % 50 else "other"} for place, row in enumerate(rows)]
        events = [event | {"version": "ab"[place % 2]} for place, event in enumerate(events)]
        for topic, messages in (("graded", events), ("labels", labels)):
            file = self.folder / f"{topic}.jsonl"
            file.write_text("".join(json.dumps(message) + "\n" for message in messages))
            self.driftline(topic, "send", file, "--topic", topic, "--restamp", "--rate", 100)

    def start_prometheus(self) -> str:
        config, address = read(COMPOSE / "prometheus.yaml"), free_address()
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(GENERATED / "prometheus-rules.yaml")]
        config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [self.alertmanager]}]
        config["scrape_configs"][0]["static_configs"] = [{"targets": list(self.replicas.values())}]
        self.processes.start(
            "prometheus",
            "prometheus",
            f"--config.file={write(self.folder / 'prometheus.yaml', config)}",
            "--storage.tsdb.path=prometheus",
            f"--web.listen-address={address}",
        )
        self.processes.wait_until_up("prometheus", lambda: get(f"http://{address}/-/ready"))
        return address

    def ask(self, path: str, parameters: Json) -> Any:  # noqa: ANN401
        return get_json(f"http://{self.prometheus}/api/v1/{path}?{urllib.parse.urlencode(parameters)}")["data"]

    def query(self, expr: str) -> list[Json]:
        return list(self.ask("query", {"query": expr})["result"])

    def owner_of(self, model: str) -> str | None:
        owners = self.query(f'driftline_last_check_timestamp_seconds{{model="{model}"}}')
        addresses = [owner["metric"]["instance"] for owner in owners]
        return next((name for name, address in self.replicas.items() if addresses == [address]), None)
