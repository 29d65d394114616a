apiVersion: v2
name: driftline
description: Watches machine-learning models in production, from prediction events on Kafka
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
keywords: [kafka, drift, monitoring, mlops, prometheus]
