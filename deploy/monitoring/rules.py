"""The alert rules, in terms that Prometheus and Grafana share."""

from dataclasses import dataclass
from typing import Literal

# The chart replaces this text by the matchers of its own release.
SELECTOR = 'job="driftline"'

# No alert carries a replica's name, so none starts anew when a model moves.
DEPLOYMENT = "namespace, job"
MODEL = f"{DEPLOYMENT}, model"
INCIDENT = f"{MODEL}, version, segment, kind, severity"

KINDS = {
    "performance": "By their labels, the predictions got worse.",
    "estimated_performance": "The model seems to be doing worse, though no label says so yet.",
    "calibration": "The scores no longer mean what they say.",
    "traffic": "The events stopped, or fell under a tenth of the usual.",
    "data_quality": "A column is broken. Mend the pipeline, and do not retrain.",
    "feature_drift": "The values of a feature moved.",
    "multivariate_drift": "Some columns no longer go together as they did.",
    "prediction_drift": "The predictions or scores moved.",
    "low_confidence": "The model is less sure of its answers.",
    "anchor": "The deployed model answers its fixed rows otherwise than before, slowly, or not at all.",
    "validator": "The validator or a person agrees with the model less often than before.",
    "retrain": "Quality has been down for long. The status page says whether to mend, recalibrate or retrain.",
}


@dataclass(frozen=True)
class Rule:
    name: str
    anchor: str
    """The heading of its entry in the runbook."""
    expr: str
    """Gives a series for each alert, with a value above 0, which is what Grafana tests."""
    severity: Literal["warning", "critical"] | None
    """None keeps the series' own."""
    pending: str
    summary: str
    description: str
    names_columns: bool = False


def series(name: str, *matchers: str) -> str:
    return f"driftline_{name}{{{', '.join([SELECTOR, *matchers])}}}"


def incident() -> Rule:
    """While no replica reports a model, its incidents stay as the last report had them, for up to an hour.

    An incident was in that report if its last sample is as late as the report's. `^ 0` turns that time into 1.
    A plain `max_over_time` would delay every resolution, and Grafana cannot read `ALERTS`.
    """
    alert, report, configured = series("alert"), series("last_check_timestamp_seconds"), series("model_info")
    return Rule(
        name="DriftlineIncident",
        anchor="{{ $labels.kind }}",
        expr=f"""\
max by ({INCIDENT}) ({alert})
or (
  (
    max by ({INCIDENT}) (max_over_time(timestamp({alert})[1h:5s]))
    >= on ({MODEL}) group_left ()
    max by ({MODEL}) (max_over_time(timestamp({report})[1h:5s]))
  ) ^ 0
  and on ({MODEL}) ({configured} or on ({DEPLOYMENT}) last_over_time({configured}[1h]))
)""",
        severity=None,
        pending="0s",
        summary="{{ $labels.kind }} on {{ $labels.model }}"
        "{{ with $labels.version }} version {{ . }}{{ end }}{{ with $labels.segment }} in {{ . }}{{ end }}",
        description="".join(
            f'{{{{ if eq $labels.kind "{kind}" }}}}{text}{{{{ end }}}}' for kind, text in KINDS.items()
        ),
        names_columns=True,
    )


def events_rejected() -> Rule:
    """Events of no known model are set against all events, since none of their own is ever accepted."""

    def rate(by: str, *matchers: str) -> str:
        return f"sum by ({by}) (rate({series('events_total', *matchers)}[10m]))"

    rejected, named, unnamed = 'outcome="rejected"', 'model!=""', 'model=""'
    return Rule(
        name="DriftlineEventsRejected",
        anchor="events_rejected",
        expr=f"{rate(MODEL, rejected, named)}\n/ {rate(MODEL, named)} > 0.05\n"
        f"or\n{rate(DEPLOYMENT, rejected, unnamed)}\n/ {rate(DEPLOYMENT)} > 0.05",
        severity="warning",
        pending="15m",
        summary="Over 5% of the events{{ with $labels.model }} of {{ . }}{{ end }} are rejected",
        description="No check sees them. driftline_refused_events_total has the reasons.",
    )


def bridged(pick: Literal["min", "max"], name: str, *matchers: str) -> str:
    """An owner's series, carried over the gap while its model moves. `pick` must favour the newer value."""
    return f"{pick} by ({MODEL}) (last_over_time({series(name, *matchers)}[5m]))"


INTERVAL = bridged("max", "check_interval_seconds")
LOST = series("lost_records_total")


def checks_stalled() -> Rule:
    """A new owner counts the age from 0, so a former owner's age stands until there is a newer check."""
    age, check = (f"last_over_time({series(f'last_check_{name}_seconds')}[1h])" for name in ("age", "timestamp"))
    return Rule(
        name="DriftlineChecksStalled",
        anchor="checks_stalled",
        expr=f"""\
max by ({MODEL}) (
  {age}
  and (
    {check}
    == on ({MODEL}) group_left ()
    max by ({MODEL}) ({check})
  )
)
> 2 * {INTERVAL}""",
        severity="critical",
        pending="10m",
        summary="The checks of {{ $labels.model }} have stopped",
        description="Its figures and incidents are out of date. An input partition is probably not being read.",
    )


RULES = [
    incident(),
    Rule(
        name="DriftlineDown",
        anchor="down",
        expr=f"absent({series('build_info')})",
        severity="critical",
        pending="5m",
        summary="No replica of driftline answers",
        description="No model is watched. Read the last log lines of a replica.",
    ),
    Rule(
        name="DriftlineBlind",
        anchor="blind",
        expr=f"max by ({DEPLOYMENT}, reason) ({series('blind')}) > 0",
        severity="critical",
        pending="5m",
        summary="driftline is blind: {{ $labels.reason }}",
        description="It runs, but cannot do its work. Quiet models may not be healthy.",
    ),
    Rule(
        name="DriftlineModelUnowned",
        anchor="model_unowned",
        expr=f"max by ({MODEL}) ({series('model_info')})\nunless on ({MODEL}) {series('events_total')}",
        severity="critical",
        pending="10m",
        summary="No replica reports on {{ $labels.model }}",
        description="The model is in the config, but no replica checks it, or Prometheus misses the one that does.",
    ),
    checks_stalled(),
    Rule(
        name="DriftlineBehind",
        anchor="behind",
        expr=f"{bridged('min', 'watermark_age_seconds')}\n> 900 + {INTERVAL}",
        severity="warning",
        pending="15m",
        summary="The checks of {{ $labels.model }} are behind",
        description="They judge events that are over 15 minutes old, so its alerts come late.",
    ),
    Rule(
        name="DriftlineNoEvents",
        anchor="no_events",
        expr=bridged("max", "events_total", 'outcome="accepted"', 'model!=""') + " == bool 0 > 0",
        severity="warning",
        pending="30m",
        summary="{{ $labels.model }} has never had an event",
        description="Until it has, not even a traffic incident can fire. Check its topic and its name.",
    ),
    events_rejected(),
    Rule(
        name="DriftlineRecordsLost",
        anchor="records_lost",
        # A replica counts its loss as it starts, often before its first scrape, where `increase` cannot see it.
        expr=f"sum by ({DEPLOYMENT}) (\n  ({LOST} unless last_over_time({LOST}[1h] offset 1h))\n"
        f"  or increase({LOST}[1h])\n) > 0",
        severity="warning",
        pending="0s",
        summary="Kafka deleted records before driftline read them",
        description="The windows that cover them are incomplete.",
    ),
    Rule(
        name="DriftlineLimitReached",
        anchor="limit_reached",
        expr=f"sum by ({MODEL}, limit) (increase({series('limit_refusals_total')}[30m])) > 0",
        severity="warning",
        pending="0s",
        summary="{{ $labels.model }} is past a limit: {{ $labels.limit }}",
        description="What lies past the limit is not checked.",
    ),
]
