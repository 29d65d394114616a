"""Serves a pickled classifier's probabilities through KServe's own routes and conversions, on loopback only."""

import pickle
import sys
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from kserve import Model, ModelRepository
from kserve.protocol.dataplane import DataPlane
from kserve.protocol.rest.v1_endpoints import register_v1_endpoints
from kserve.protocol.rest.v2_endpoints import register_v2_endpoints
from kserve.utils.utils import get_predict_input, get_predict_response


class Classifier(Model):
    def __init__(self, path: Path) -> None:
        super().__init__(path.stem)
        self.model, self.ready = pickle.loads(path.read_bytes()), True

    def predict(self, payload: object, headers: object = None) -> object:
        return get_predict_response(payload, self.model.predict_proba(get_predict_input(payload)), self.name)


if __name__ == "__main__":
    app, repository = FastAPI(), ModelRepository()
    for path in Path().glob("*.pickle"):
        repository.update(Classifier(path))
    for register in (register_v1_endpoints, register_v2_endpoints):
        register(app, DataPlane(repository), None)
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]))
