apiVersion: v2
name: backstay
description: A self-hosted runtime for AI agents that touch real business systems.
type: application
version: 0.1.0
appVersion: 0.1.0.dev0
# For the `sleep` action of preStop.
kubeVersion: ">=1.30.0-0"
