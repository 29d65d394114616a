"""What the three dashboards show. Series are merged over replicas, so a line goes on when its model moves."""

from panels import Json, Query, Steps, dashboard, graph, stat, table, thresholds, timeline, variable, words

SCOPE = 'namespace=~"$namespace", job=~"$job"'
THIS_MODEL = 'model="$model"'
THIS_VERSION = 'version=~"$version"'
CHOSEN_COLUMNS = 'column=~"$column"'
DECIDING = 'metric=~"accuracy|business_value|mae|ndcg_at_k"'
NAMED = 'model!=""'
CRITICAL = 'severity="critical"'
WARNING = 'severity="warning"'
INCIDENT = "model, version, segment, kind"

VERDICTS = words({0: ("OK", "green"), 1: ("Warning", "orange"), 2: ("Critical", "red"), 3: ("Not checked", "purple")})
SIGHT = words({0: ("Seeing", "green"), 1: ("Blind", "red")})
OVER_ONE: Steps = [(None, "green"), (1, "red")]
TO_MODEL = {
    "title": "Open this model",
    "url": "/d/driftline-model?var-model=${__value.text:percentencode}&${datasource:queryparam}"
    "&${namespace:queryparam}&${job:queryparam}&${__url_time_range}",
}


def series(name: str, *matchers: str) -> str:
    return f"driftline_{name}{{{', '.join([SCOPE, *matchers])}}}"


def rate(by: str, name: str, *matchers: str) -> str:
    return f"sum by ({by}) (rate({series(name, *matchers)}[$__rate_interval]))"


def severity(by: str, *matchers: str) -> str:
    return f"max by ({by}) (2 * {series('alert', CRITICAL, *matchers)} or {series('alert', WARNING, *matchers)})"


def verdict(*matchers: str) -> str:
    """A model is OK only if it has no incident and was checked lately."""
    age = f"min by (model) ({series('last_check_age_seconds', *matchers)})"
    interval = f"max by (model) ({series('check_interval_seconds', *matchers)})"
    checked = f"0 * max by (model) ({series('last_check_timestamp_seconds', *matchers)})"
    configured = f"3 * max by (model) ({series('model_info', *matchers)})"
    return f"{severity('model', *matchers)} or ({checked} unless {age} > 60 + 2 * {interval}) or {configured}"


def open_incidents(level: str) -> str:
    """It is 0 only while some replica answers."""
    return f"count(max by ({INCIDENT}) ({series('alert', level)})) or 0 * count({series('build_info')})"


def incidents(*matchers: str) -> Json:
    return table(
        "Open incidents",
        "The runbook has an entry for each kind.",
        severity(INCIDENT, *matchers),
        value="severity",
        style={"mappings": VERDICTS},
        link=TO_MODEL,
        empty="None",
    )


def ratios(by: str, *matchers: str) -> Json:
    return table(
        "Columns, worst first",
        "Each column's worst figure over its threshold. Above 1 is drift or a quality fault.",
        f"topk(20, max by ({by}) ({series('drift_ratio', *matchers)}))",
        value="ratio",
        style={"thresholds": thresholds(OVER_ONE), "decimals": 2},
        link=TO_MODEL,
    )


def figures(
    title: str,
    description: str,
    metrics: str,
    *matchers: str,
    unit: str = "none",
    empty: str = "No data",
    of: tuple[str, ...] = (THIS_VERSION, 'window="$window"'),
) -> Json:
    """Figures of the chosen version and window, each with its threshold."""
    chosen = (THIS_MODEL, *of, f'metric=~"{metrics}"', *matchers)
    name = "{{column}} {{metric}} {{version}}"
    value, threshold = (
        f"max by (version, metric, column) ({series(part, *chosen)})" for part in ("check_value", "check_threshold")
    )
    return graph(title, description, Query(value, name), Query(threshold, f"{name} threshold"), unit=unit, empty=empty)


DEPLOYMENT = [
    variable("namespace", "driftline_build_info", many=True),
    variable("job", 'driftline_build_info{namespace=~"$namespace"}', many=True),
]
MONITOR = stat("Monitor", "Whether every replica can do its work.", f"max({series('blind')})", mappings=SIGHT)

MODELS = dashboard(
    "driftline-models",
    "driftline: all models",
    DEPLOYMENT,
    [
        [
            stat("Critical", "Input is broken, or results are hurt.", open_incidents(CRITICAL), steps=OVER_ONE),
            stat("Warnings", "The data moved.", open_incidents(WARNING), steps=[(None, "green"), (1, "orange")]),
            stat("Models", "The models in the config.", f"count(max by (model) ({series('model_info')}))"),
            MONITOR,
        ],
        [incidents(), ratios("model, version, column")],
        [timeline("Verdicts", "Each model's worst incident.", Query(verdict(), "{{model}}"), VERDICTS)],
        [
            graph(
                "Worst column of each model",
                "Its worst figure over its threshold. Above 1 is drift or a quality fault.",
                Query(f"max by (model) ({series('drift_ratio')})", "{{model}}"),
                limit=1,
            ),
            graph(
                "Events a second",
                "Accepted events, as driftline reads them.",
                Query(rate("model", "events_total", NAMED, 'outcome="accepted"'), "{{model}}"),
            ),
        ],
    ],
)

MODEL = dashboard(
    "driftline-model",
    "driftline: one model",
    [
        *DEPLOYMENT,
        variable("model", series("events_total", NAMED)),
        variable("version", series("drift_ratio", THIS_MODEL), many=True),
        variable("window", series("window_events", THIS_MODEL)),
        variable("column", series("drift_ratio", THIS_MODEL), many=True),
    ],
    [
        [
            stat("Verdict", "The worst open incident.", verdict(THIS_MODEL), mappings=VERDICTS),
            stat(
                "Columns over their threshold",
                "In any window.",
                f"sum(max by (column) ({series('drift_ratio', THIS_MODEL, THIS_VERSION)}) > bool 1)",
                steps=OVER_ONE,
            ),
            stat(
                "Events in the window",
                "Of all versions, at the latest check.",
                "max(" + series("window_events", THIS_MODEL, 'window="$window"') + ")",
            ),
            stat("Last check", "How long ago it ran.", f"min({series('last_check_age_seconds', THIS_MODEL)})", "s"),
        ],
        [incidents(THIS_MODEL), ratios("version, column", THIS_MODEL, THIS_VERSION)],
        [
            figures(
                "Quality, estimated",
                "Without labels. It cannot see a change in how inputs lead to outcomes.",
                "estimated_(accuracy|roc_auc|mae|rmse)",
                empty="No estimate for this model",
            ),
            figures(
                "Quality, by labels",
                "Drawn when the labels arrive, which is later than their predictions.",
                "accuracy|roc_auc|mae|rmse|ndcg_at_k|recall_at_k",
                empty="No labels yet",
            ),
        ],
        [
            timeline(
                "Incidents",
                "When each stood.",
                Query(severity(INCIDENT, THIS_MODEL), "{{kind}} {{version}} {{segment}}"),
                VERDICTS,
                empty="None",
            ),
            graph(
                "Drift by column",
                "Its worst figure over its threshold. Above 1 is drift or a quality fault.",
                Query(
                    f"max by (column) ({series('drift_ratio', THIS_MODEL, THIS_VERSION, CHOSEN_COLUMNS)})", "{{column}}"
                ),
                limit=1,
            ),
        ],
        [
            figures("Distance from the reference", "Jensen-Shannon, from 0 to 1.", "jensen_shannon", CHOSEN_COLUMNS),
            figures("Shift of the mean", "In standard deviations of normal scores.", "mean_shift", CHOSEN_COLUMNS),
            figures(
                "Missing values", "Their share of the events.", "missing_share", CHOSEN_COLUMNS, unit="percentunit"
            ),
        ],
        [
            figures("Relationships", "It moves when columns no longer go together.", "pca_reconstruction_error"),
            figures("Confidence", "Only a fall alerts.", "mean_confidence", empty="For classifiers with scores"),
            figures("Calibration", "The expected calibration error.", "ece", empty="For classifiers with labels"),
        ],
        [
            graph(
                "Versions side by side",
                "A version's quality less its baseline's. One is better when both bounds are on one side of 0.",
                Query(
                    f"max by (version, baseline, metric, bound) ({series('version_difference', THIS_MODEL, DECIDING)})",
                    "{{metric}}, {{version}} less {{baseline}}: {{bound}}",
                ),
                unit="none",
                empty="For two versions with labels",
            ),
            figures(
                "Anchor check",
                "The deployed model on its fixed rows, and the seconds that it took.",
                "anchor_.*",
                empty="No anchor for this model",
                of=(),
            ),
            figures(
                "Agreement",
                "How often the validator and people agree with the predictions in the review queue.",
                "(validator|person)_agreement.*",
                unit="percentunit",
                empty="No verdicts yet",
                of=(THIS_VERSION,),
            ),
        ],
        [
            graph(
                "Events a second",
                "By what became of them.",
                Query(rate("outcome", "events_total", THIS_MODEL), "{{outcome}}"),
            ),
            graph(
                "Labels a second",
                "By what became of them.",
                Query(rate("outcome", "labels_total", THIS_MODEL), "{{outcome}}"),
                empty="No labels yet",
            ),
        ],
    ],
)

HEALTH = dashboard(
    "driftline-health",
    "driftline: health",
    DEPLOYMENT,
    [
        [
            MONITOR,
            stat("Replicas", "Those that Prometheus reaches.", f"count({series('build_info')})"),
            stat(
                "Models without an owner",
                "A move between replicas takes up to two minutes.",
                f"count(max by (model) ({series('model_info')}) unless on (model) {series('events_total')})"
                f" or 0 * count({series('model_info')})",
                steps=OVER_ONE,
            ),
            stat(
                "Lost records",
                "Deleted by Kafka before they were read, since the replicas started.",
                f"sum({series('lost_records_total')})",
                steps=OVER_ONE,
            ),
        ],
        [
            timeline(
                "Blindness",
                "The runbook explains each reason.",
                Query(f"max by (reason) ({series('blind')})", "{{reason}}"),
                SIGHT,
            ),
            graph(
                "Unread records",
                "In each replica's input partitions. If it keeps growing, add replicas.",
                Query(f"max by (instance) ({series('consumer_lag_records')})", "{{instance}}"),
            ),
        ],
        [
            graph(
                "Time since the last check",
                "It should fall to 0 at every check.",
                Query(f"min by (model) ({series('last_check_age_seconds')})", "{{model}}"),
                unit="s",
            ),
            graph(
                "Age of the input",
                "How far the event time up to which all input is read trails the wall clock.",
                Query(f"min by (model) ({series('watermark_age_seconds')})", "{{model}}"),
                unit="s",
            ),
            graph(
                "Models of each replica",
                "A step is a model that moved.",
                Query(
                    f"count by (instance) (max by (instance, model) ({series('events_total', NAMED)}))", "{{instance}}"
                ),
            ),
        ],
        [
            graph("Events a second", "By what became of them.", Query(rate("outcome", "events_total"), "{{outcome}}")),
            graph(
                "Refused events a second",
                "Rejected and ignored events, by reason.",
                Query(rate("model, reason", "refused_events_total"), "{{model}} {{reason}}"),
                empty="None",
            ),
            graph(
                "Events that missed their check, a second",
                "They count in later checks. Raise lateness if there are many.",
                Query(rate("model", "events_after_check_total"), "{{model}}"),
            ),
        ],
        [
            graph(
                "Rollbacks a minute",
                "A few are routine when replicas come and go.",
                Query(f"60 * {rate('stage', 'stage_rollbacks_total')}", "{{stage}}"),
            ),
            graph(
                "Refusals at a limit, a second",
                "What lies past a limit is not checked.",
                Query(rate("model, limit", "limit_refusals_total"), "{{model}} {{limit}}"),
                empty="None",
            ),
            graph(
                "Join store",
                "Its size on each replica's disk.",
                Query(f"max by (instance) ({series('join_store_bytes')})", "{{instance}}"),
                unit="decbytes",
                empty="No topic of labels",
            ),
            graph(
                "Share of ids joined",
                "It falls when the store passes half of its disk budget.",
                Query(f"min by (instance) ({series('join_sample_ratio')})", "{{instance}}"),
                unit="percentunit",
                empty="No topic of labels",
            ),
        ],
    ],
)

DASHBOARDS = [MODELS, MODEL, HEALTH]
