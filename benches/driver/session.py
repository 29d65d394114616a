"""What the parts of one run share: its options, its broker, its profiles and its record of raw runs."""

import contextlib
import functools
import json
import re
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from . import broker, inputs
from .places import note
from .processes import Failure, Usage, measure
from .shapes import Shape
from .tools import driftline


@dataclass(frozen=True)
class Trial:
    """One command on one input. It fails unless it counted all of `events`."""

    events: int
    run: Callable[[], tuple[Usage, int]]


@dataclass
class Timing:
    """A contender's runs on a small and a large input. What both runs pay drops out of their difference."""

    events: int
    small: list[Usage] = field(default_factory=list)
    large: list[Usage] = field(default_factory=list)

    def net(self, clock: str = "cpu") -> float:
        return median(self.large, clock) - median(self.small, clock)

    def nanoseconds(self, clock: str = "cpu") -> float:
        return self.net(clock) / self.events * 1e9

    def spread(self) -> str:
        each = [
            (large.cpu - small.cpu) / self.events * 1e9 for small, large in zip(self.small, self.large, strict=True)
        ]
        return f"{min(each):,.0f} to {max(each):,.0f}"


def median(runs: Iterable[Usage], figure: str) -> float:
    return float(statistics.median(getattr(run, figure) for run in runs))


def said_count(usage: Usage) -> tuple[Usage, int]:
    """For a command that prints `N events`, after a model's name if it is driftline."""
    counts = re.findall(r"^(?:\w+: )?([\d,]+) events?\b", usage.output, re.MULTILINE)
    return usage, sum(int(count.replace(",", "")) for count in counts)


def expect(name: str, counted: float, events: int) -> None:
    if counted != events:
        raise Failure(f"{name} counted {counted:,.0f} of {events:,} events")


@dataclass
class Session:
    rounds: int
    scale: float
    only: Sequence[str]
    results: Path
    scratch: Path
    cleanup: contextlib.ExitStack
    profiles: dict[str, tuple[Path, Usage]] = field(default_factory=dict)

    @functools.cached_property
    def broker(self) -> broker.Broker:
        return self.cleanup.enter_context(broker.running(self.scratch))

    def scaled(self, amount: float, least: int = 1) -> int:
        return max(least, round(amount * self.scale))

    def wants(self, name: str) -> bool:
        return not self.only or name in self.only

    def record(self, name: str, **figures: object) -> None:
        with (self.results / "runs.jsonl").open("a") as file:
            print(json.dumps({"name": name, **figures}), file=file)

    def say(self, text: str) -> None:
        print(text, end="\n\n", flush=True)
        with (self.results / "tables.md").open("a") as file:
            print(text, end="\n\n", file=file)

    def table(self, title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
        self.say("\n".join([f"### {title}", "", lines[0], "|---" * len(header) + "|", *lines[1:]]))

    def compare(self, contenders: Mapping[str, Sequence[Trial]]) -> dict[str, Timing]:
        """Runs each contender's small and large trial in turn, round after round."""
        timings = {name: Timing(large.events - small.events) for name, (small, large) in contenders.items()}
        for number in range(self.rounds):
            for name, trials in contenders.items():
                for trial, runs in zip(trials, (timings[name].small, timings[name].large), strict=True):
                    usage, counted = trial.run()
                    expect(name, counted, trial.events)
                    runs.append(usage)
                    self.record(name, round=number, events=counted, cpu=usage.cpu, wall=usage.wall, mb=usage.peak_mb)
                    note(f"{name}: {counted:,} events in {usage.cpu:.2f} s of CPU, {usage.wall:.2f} s in all")
        return timings

    def config(self, **sections: object) -> Path:
        return inputs.write_config(self.scratch / f"{len(list(self.scratch.glob('*.yaml')))}.yaml", sections)

    def profile(self, shape: Shape) -> tuple[Path, Usage]:
        """A shape's built profile, and what building it took."""
        if shape.name not in self.profiles:
            config = self.config(models=inputs.models(shape, inputs.reference(shape).json_lines(), {})[:1])
            path = self.scratch / f"{shape.name}.profile"
            usage = measure(driftline(), "profile", "--config", config, "--output", path)
            self.record(f"`profile`, {shape.name}", cpu=usage.cpu, wall=usage.wall, mb=usage.peak_mb)
            self.profiles[shape.name] = path, usage
        return self.profiles[shape.name]

    def models(self, shape: Shape, **settings: object) -> list[dict[str, object]]:
        return inputs.models(shape, self.profile(shape)[0], settings)
