# yaml-language-server: $schema=../schemas/config.schema.json
# A starting point for a deployment in a container. docs/config.md has every setting.
kafka:
  brokers: ${KAFKA_BROKERS}
http:
  listen: 0.0.0.0:9464  # so that Prometheus and the probes can reach it
models:
  - name: fraud
    task: binary
    reference: fraud.profile  # from `driftline profile`, so that the image holds no raw data
    topic: predictions
