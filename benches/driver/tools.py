"""Fetches and builds the programs that are measured. What is fetched is kept until its recipe changes."""

import functools
import json
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from .places import HOME, PEERS, ROOT, note
from .processes import measure


def made(name: str, recipe: list[Path], make: Callable[[Path], object]) -> Path:
    folder, wanted = HOME / name, b"".join(path.read_bytes() for path in recipe)
    if not (stamp := folder / "recipe").exists() or stamp.read_bytes() != wanted:
        note(f"setting up {folder}")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        make(folder)
        stamp.write_bytes(wanted)
    return folder


def fetch_jars(pom: Path, folder: Path) -> None:
    goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={folder}"]
    measure("mvn", "-B", "-q", "-f", shutil.copy(pom, folder), *goal)


def broker_class_path() -> str:
    pom = ROOT / "tests" / "kafka" / "pom.xml"
    return f"{made('kafka', [pom], lambda folder: fetch_jars(pom, folder))}/*"


def streams_class_path() -> str:
    pom, source = PEERS / "streams" / "pom.xml", PEERS / "streams" / "Histograms.java"

    def make(folder: Path) -> None:
        fetch_jars(pom, folder)
        measure("javac", "-cp", f"{folder}/*", "-d", folder, source)

    folder = made("streams", [pom, source], make)
    return f"{folder}:{folder}/*"


def nannyml_python() -> Path:
    requirements = PEERS / "nannyml-requirements.txt"

    def make(folder: Path) -> None:
        # The newest Python that NannyML supports.
        channel = ["--override-channels", "--channel", "conda-forge"]
        measure("micromamba", "create", "--yes", "--prefix", folder / "env", *channel, "python=3.12", "pip")
        measure(folder / "env" / "bin" / "pip", "install", "--requirement", requirements)

    return made("nannyml", [requirements], make) / "env" / "bin" / "python"


@functools.cache
def built(variable: str, kind: str, name: str) -> Path:
    """The program that an environment variable names, or else a release build of this Cargo target."""
    if given := os.environ.get(variable):
        return Path(given).resolve(strict=True)
    command = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics", kind, name]
    messages = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    programs = (message for message in map(json.loads, messages) if message.get("executable"))
    return next(Path(program["executable"]) for program in programs if program["target"]["name"] == name)


def driftline() -> Path:
    return built("DRIFTLINE", "--bin", "driftline")


def plain_loop() -> Path:
    return built("PLAIN_LOOP", "--bench", "plain_loop")
