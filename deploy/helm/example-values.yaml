# A locked-down installation. Only `image`, `secrets.backstay` and a project are required.
image: registry.example.com/backstay:0.1.0
imagePullSecrets: [registry]

secrets:
  backstay: backstay
  providerKeys: backstay-providers
  project: shop

project:
  image: registry.example.com/shop:42
  env:
    MODEL_URL: http://vllm.models.svc:8000/v1
    MODEL_NAME: large

tls:
  enabled: true

tracing:
  endpoint: http://collector.monitoring:4317

commandGraceSeconds: 1800

networkPolicy:
  ingress:
    gatewayOnlyFrom:
      - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress}}
    grpc:
      - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: platform}}
    monitor:
      - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  egress:
    dns:
      - to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}}]
        ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    database:
      - to: [{ipBlock: {cidr: 192.0.2.0/24}}]
        ports: [{port: 5432}]
    models:
      - to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: models}}}]
        ports: [{port: 8000}]
    temporal:
      - to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: temporal}}}]
        ports: [{port: 7233}]
    embeddings:
      - to: [{ipBlock: {cidr: 203.0.113.0/24}}]
        ports: [{port: 8001}]
    tools:
      - to: [{ipBlock: {cidr: 198.51.100.0/24}}]
        ports: [{port: 443}]
    tracing:
      - to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
        ports: [{port: 4317}]

common:
  podAnnotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: "9090"
  podLabels: {team: agents}
  nodeSelector: {pool: agents}
  tolerations: [{key: pool, value: agents, effect: NoSchedule}]

services:
  agent-server:
    autoscaling: {maxReplicas: 30}
    maxUnavailable: 25%
    env: {BACKSTAY_MAX_ACTIVE_RUNS: "500"}
  tool-host:
    serviceAccountName: shop-tools
  # For a DATABASE_URL that ends in ?sslmode=verify-full&sslrootcert=/database/ca.crt
  session-store: &database-ca
    volumes: [{name: database, configMap: {name: database-ca}}]
    volumeMounts: [{name: database, mountPath: /database, readOnly: true}]
  memory-service: *database-ca
