# Required. The image built from deploy/Dockerfile, with its tag or digest.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: [] # Names of Secrets.

# Names of Secrets that you create. Their keys are the names of environment variables.
secrets:
  # Required: DATABASE_URL, BACKSTAY_ENCRYPTION_KEY, BACKSTAY_SERVICE_TOKEN, BACKSTAY_ADMIN_TOKEN.
  # Optional: BACKSTAY_PREVIOUS_ENCRYPTION_KEY, BACKSTAY_DIRECT_DATABASE_URL,
  # BACKSTAY_ARTIFACTS_ACCESS_KEY_ID, BACKSTAY_ARTIFACTS_SECRET_ACCESS_KEY,
  # BACKSTAY_EMBEDDING_API_KEY, BACKSTAY_TEMPORAL_API_KEY.
  # Each service is given only the keys that it uses.
  backstay: ""
  providerKeys: "" # For the agent server, and any document or speech service.
  webhooks: "" # Their secrets, for the agent server alone.
  project: "" # What tools need, for the tool host alone.

# Only the tool host has the project. Give `image`, `volume` or both.
project:
  image: "" # Built from deploy/project.Dockerfile.
  volume: {} # Any volume source, such as {persistentVolumeClaim: {claimName: shop}}.
  env: {} # The variables of backstay.yaml and of modules, such as MODEL_URL.

# The optional services to run: documents and speech. The image needs their extras.
runtimes: []

tls:
  # Mutual TLS between services. Each mounts the Secret <its Service's name>-tls,
  # which holds tls.crt, tls.key and ca.crt.
  enabled: false

tracing:
  endpoint: "" # OTLP over gRPC, such as http://collector.monitoring:4317.

# How long the last agent server lets runs finish, and other services let calls finish.
drainSeconds: 20
# How long a stopping tool host may wait for a command before it is killed.
commandGraceSeconds: 600
# How long the cluster's DNS may give an old answer. A rollout waits this long for each new pod.
dnsCacheSeconds: 30
migrationDeadlineSeconds: 600
# "[::]" on a cluster whose pods have IPv6 first.
listenHost: 0.0.0.0

gatewayService:
  type: ClusterIP
  annotations: {}

# Calls between the services are always allowed. Beyond them, only what is listed here.
networkPolicy:
  enabled: true
  # Each is a list of peers, as in an ingress rule's `from`.
  ingress:
    gatewayOnlyFrom: [] # While this is empty, anyone may call the gateway.
    grpc: [] # Platform services that call the agent server and the memory service.
    monitor: [] # Prometheus.
  # Each is a list of egress rules. Add `to` to narrow one to its hosts.
  egress:
    dns: # Every pod.
      - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    database: # The session store, the memory service and the migration.
      - ports: [{port: 5432}]
    artifacts: [] # The session store: the server of its bucket, if it has one.
    models: # The agent server, and any document or speech service.
      - ports: [{port: 443}]
    temporal: [] # The agent server: Temporal's frontend, if it drives workflows.
    embeddings: [] # The memory service: its embeddings endpoint, if it has one.
    tools: [] # The tool host: the business systems that your tools call.
    oidc: [] # The session store: the OIDC issuer's keys.
    tracing: # Every service, if tracing.endpoint is set.
      - ports: [{port: 4317}]

# What every service starts from. Any of it can be set again under `services`.
# The migration job is set up like the session store.
common:
  autoscaling:
    enabled: true
    minReplicas: 2
    maxReplicas: 10
    cpuPercent: 100 # Of the request. A replica can use about one core.
  replicas: 2 # Without autoscaling.
  maxUnavailable: 1 # The disruption budget.
  # No CPU limit: throttling would hold up heartbeats.
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 1Gi}
  env: {} # More settings, as strings, such as {BACKSTAY_LOG_LEVEL: debug}.
  volumes: []
  volumeMounts: []
  serviceAccountName: ""
  podAnnotations: {}
  podLabels: {}
  podSecurityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  sandbox: false # Lets the pod make namespaces. See docs/sandbox.md.
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

services:
  gateway: {}
  agent-server:
    resources:
      requests: {memory: 512Mi}
      limits: {memory: 2Gi}
  tool-host: {}
  # At their most, these two stay within PostgreSQL's default of 100 connections.
  memory-service:
    autoscaling: {maxReplicas: 4}
    resources: # With its embedding model loaded.
      requests: {memory: 384Mi}
      limits: {memory: 2Gi}
  session-store:
    autoscaling: {maxReplicas: 4}
  # Each of these two has a worker process for each core, unless it is told how many.
  document-service: &runtime
    env: {BACKSTAY_MODEL_WORKERS: "2"}
    resources:
      requests: {cpu: "2", memory: 2Gi}
      limits: {memory: 6Gi}
  speech-service: *runtime
