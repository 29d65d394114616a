# Written by deploy/monitoring/generate.py. Edit rules.py there.
apiVersion: 1
groups:
- orgId: 1
  name: driftline
  folder: driftline
  interval: 30s
  rules:
  - uid: driftline-incident
    title: DriftlineIncident
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max by (namespace, job, model, version, segment, kind, severity) (driftline_alert{job="driftline"})
          or (
            (
              max by (namespace, job, model, version, segment, kind, severity) (max_over_time(timestamp(driftline_alert{job="driftline"})[1h:5s]))
              >= on (namespace, job, model) group_left ()
              max by (namespace, job, model) (max_over_time(timestamp(driftline_last_check_timestamp_seconds{job="driftline"})[1h:5s]))
            ) ^ 0
            and on (namespace, job, model) (driftline_model_info{job="driftline"} or on (namespace, job) last_over_time(driftline_model_info{job="driftline"}[1h]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 0s
    annotations:
      summary: '{{ $labels.kind }} on {{ $labels.model }}{{ with $labels.version }} version {{ . }}{{ end }}{{ with $labels.segment }} in {{ . }}{{ end }}'
      description: '{{ if eq $labels.kind "performance" }}By their labels, the predictions got worse.{{ end }}{{ if eq $labels.kind "estimated_performance" }}The model seems to be doing worse, though no label says so yet.{{ end }}{{ if eq $labels.kind "calibration" }}The scores no longer mean what they say.{{ end }}{{ if eq $labels.kind "traffic" }}The events stopped, or fell under a tenth of the usual.{{ end }}{{ if eq $labels.kind "data_quality" }}A column is broken. Mend the pipeline, and do not retrain.{{ end }}{{ if eq $labels.kind "feature_drift" }}The values of a feature moved.{{ end }}{{ if eq $labels.kind "multivariate_drift" }}Some columns no longer go together as they did.{{ end }}{{ if eq $labels.kind "prediction_drift" }}The predictions or scores moved.{{ end }}{{ if eq $labels.kind "low_confidence" }}The model is less sure of its answers.{{ end }}{{ if eq $labels.kind "anchor" }}The deployed model answers its fixed rows otherwise than before, slowly, or not at all.{{ end }}{{ if eq $labels.kind "validator" }}The validator or a person agrees with the model less often than before.{{ end }}{{ if eq $labels.kind "retrain" }}Quality has been down for long. The status page says whether to mend, recalibrate or retrain.{{ end }}'
      runbook_url: docs/runbook.md#{{ $labels.kind }}
  - uid: driftline-down
    title: DriftlineDown
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          absent(driftline_build_info{job="driftline"})
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: No replica of driftline answers
      description: No model is watched. Read the last log lines of a replica.
      runbook_url: docs/runbook.md#down
  - uid: driftline-blind
    title: DriftlineBlind
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max by (namespace, job, reason) (driftline_blind{job="driftline"}) > 0
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: 'driftline is blind: {{ $labels.reason }}'
      description: It runs, but cannot do its work. Quiet models may not be healthy.
      runbook_url: docs/runbook.md#blind
  - uid: driftline-modelunowned
    title: DriftlineModelUnowned
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max by (namespace, job, model) (driftline_model_info{job="driftline"})
          unless on (namespace, job, model) driftline_events_total{job="driftline"}
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 10m
    labels:
      severity: critical
    annotations:
      summary: No replica reports on {{ $labels.model }}
      description: The model is in the config, but no replica checks it, or Prometheus misses the one that does.
      runbook_url: docs/runbook.md#model_unowned
  - uid: driftline-checksstalled
    title: DriftlineChecksStalled
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max by (namespace, job, model) (
            last_over_time(driftline_last_check_age_seconds{job="driftline"}[1h])
            and (
              last_over_time(driftline_last_check_timestamp_seconds{job="driftline"}[1h])
              == on (namespace, job, model) group_left ()
              max by (namespace, job, model) (last_over_time(driftline_last_check_timestamp_seconds{job="driftline"}[1h]))
            )
          )
          > 2 * max by (namespace, job, model) (last_over_time(driftline_check_interval_seconds{job="driftline"}[5m]))
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 10m
    labels:
      severity: critical
    annotations:
      summary: The checks of {{ $labels.model }} have stopped
      description: Its figures and incidents are out of date. An input partition is probably not being read.
      runbook_url: docs/runbook.md#checks_stalled
  - uid: driftline-behind
    title: DriftlineBehind
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          min by (namespace, job, model) (last_over_time(driftline_watermark_age_seconds{job="driftline"}[5m]))
          > 900 + max by (namespace, job, model) (last_over_time(driftline_check_interval_seconds{job="driftline"}[5m]))
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: The checks of {{ $labels.model }} are behind
      description: They judge events that are over 15 minutes old, so its alerts come late.
      runbook_url: docs/runbook.md#behind
  - uid: driftline-noevents
    title: DriftlineNoEvents
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max by (namespace, job, model) (last_over_time(driftline_events_total{job="driftline", outcome="accepted", model!=""}[5m])) == bool 0 > 0
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }} has never had an event'
      description: Until it has, not even a traffic incident can fire. Check its topic and its name.
      runbook_url: docs/runbook.md#no_events
  - uid: driftline-eventsrejected
    title: DriftlineEventsRejected
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          sum by (namespace, job, model) (rate(driftline_events_total{job="driftline", outcome="rejected", model!=""}[10m]))
          / sum by (namespace, job, model) (rate(driftline_events_total{job="driftline", model!=""}[10m])) > 0.05
          or
          sum by (namespace, job) (rate(driftline_events_total{job="driftline", outcome="rejected", model=""}[10m]))
          / sum by (namespace, job) (rate(driftline_events_total{job="driftline"}[10m])) > 0.05
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: Over 5% of the events{{ with $labels.model }} of {{ . }}{{ end }} are rejected
      description: No check sees them. driftline_refused_events_total has the reasons.
      runbook_url: docs/runbook.md#events_rejected
  - uid: driftline-recordslost
    title: DriftlineRecordsLost
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          sum by (namespace, job) (
            (driftline_lost_records_total{job="driftline"} unless last_over_time(driftline_lost_records_total{job="driftline"}[1h] offset 1h))
            or increase(driftline_lost_records_total{job="driftline"}[1h])
          ) > 0
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: Kafka deleted records before driftline read them
      description: The windows that cover them are incomplete.
      runbook_url: docs/runbook.md#records_lost
  - uid: driftline-limitreached
    title: DriftlineLimitReached
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          sum by (namespace, job, model, limit) (increase(driftline_limit_refusals_total{job="driftline"}[30m])) > 0
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }} is past a limit: {{ $labels.limit }}'
      description: What lies past the limit is not checked.
      runbook_url: docs/runbook.md#limit_reached
