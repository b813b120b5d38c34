# Backstay and PostgreSQL on one host. docs/deploy.md says how to write the files beside it:
#   .env           Backstay's secrets and PROJECT_IMAGE
#   providers.env  provider keys, for the services that call models
#   webhooks.env   any webhooks' secrets, for the agent server alone
#   project.env    the project's variables, for the tool host alone
name: backstay

x-container: &container
  image: ${IMAGE:-backstay}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: &logging
    driver: local # It rotates, which the default does not.

x-service: &service
  <<: *container
  restart: unless-stopped
  stop_grace_period: 35s # Longer than a drain, which takes up to 20 seconds.
  healthcheck:
    test:
      - CMD
      - python
      - -ISc
      - |
        import http.client, os, sys
        monitor = http.client.HTTPConnection(os.environ["BACKSTAY_MONITOR_LISTEN"], timeout=4)
        monitor.request("GET", "/health/ready")
        sys.exit(monitor.getresponse().status != 200)
    interval: 10s
    timeout: 5s
    start_period: 2m

# A variable without a value is passed on only if .env or the shell sets it.
x-settings: &settings
  BACKSTAY_LISTEN: 0.0.0.0:9000
  BACKSTAY_MONITOR_LISTEN: 0.0.0.0:9090
  BACKSTAY_SERVICE_TOKEN: ${BACKSTAY_SERVICE_TOKEN:?Set it in .env, to 32 or more random characters.}
  BACKSTAY_LOG_LEVEL:
  OTEL_EXPORTER_OTLP_ENDPOINT:

x-store-client: &store-client
  <<: *settings
  BACKSTAY_SESSION_STORE_ADDRESS: dns:///session-store:9000

x-storage: &storage
  DATABASE_URL: postgresql://backstay:${POSTGRES_PASSWORD:?Set it in .env, to random letters and digits.}@postgres:5432/backstay
  BACKSTAY_ENCRYPTION_KEY: ${BACKSTAY_ENCRYPTION_KEY:?Set it in .env, to 32 or more random characters.}
  BACKSTAY_PREVIOUS_ENCRYPTION_KEY:

services:
  gateway:
    <<: *service
    command: [start, gateway]
    environment:
      <<: *store-client
      BACKSTAY_LISTEN: 0.0.0.0:8080
      BACKSTAY_AGENT_SERVER_ADDRESS: dns:///agent-server:9000
      BACKSTAY_MEMORY_SERVICE_ADDRESS: dns:///memory-service:9000
      BACKSTAY_DOCUMENT_SERVICE_ADDRESS:
      BACKSTAY_SPEECH_SERVICE_ADDRESS:
      BACKSTAY_CORS_ORIGINS:
    ports: ["${GATEWAY_ADDRESS:-127.0.0.1:8080}:8080"]
    depends_on:
      agent-server: {condition: service_healthy}
      memory-service: {condition: service_started}
      session-store: {condition: service_healthy}

  agent-server:
    <<: *service
    command: [start, agent-server]
    env_file: [{path: providers.env, required: false}, {path: webhooks.env, required: false}]
    extra_hosts: ["host.docker.internal:host-gateway"] # For a model server on this host.
    environment:
      <<: *store-client
      BACKSTAY_TOOL_HOST_ADDRESS: dns:///tool-host:9000
      BACKSTAY_MEMORY_SERVICE_ADDRESS: dns:///memory-service:9000
      BACKSTAY_MAX_ARTIFACT_BYTES:
      BACKSTAY_TEMPORAL_ADDRESS:
      BACKSTAY_TEMPORAL_NAMESPACE:
      BACKSTAY_TEMPORAL_TASK_QUEUE:
      BACKSTAY_TEMPORAL_TLS:
      BACKSTAY_TEMPORAL_API_KEY:
    depends_on:
      memory-service: {condition: service_started}
      session-store: {condition: service_healthy}
      tool-host: {condition: service_healthy}

  tool-host:
    <<: *service
    image: ${PROJECT_IMAGE:?Set it in .env, to the image built from deploy/project.Dockerfile.}
    command: [start, tool-host]
    env_file: [{path: project.env, required: false}]
    environment:
      <<: *store-client
      BACKSTAY_MEMORY_SERVICE_ADDRESS: dns:///memory-service:9000
      BACKSTAY_PROJECT: /project
      # Compose replaces every tool host at once, so an earlier image is a deliberate rollback.
      BACKSTAY_SHARED_PROJECT: "true"
    # It waits for running commands. One that is killed may end as "outcome unknown".
    stop_grace_period: ${COMMAND_GRACE_SECONDS:-600}s
    depends_on:
      memory-service: {condition: service_started}
      session-store: {condition: service_healthy}

  document-service: &runtime
    <<: *service
    profiles: [documents]
    command: [start, document-service]
    env_file: [{path: providers.env, required: false}]
    extra_hosts: ["host.docker.internal:host-gateway"]
    environment: &runtime-settings
      <<: *store-client
      BACKSTAY_MAX_ARTIFACT_BYTES:
      BACKSTAY_MODEL_WORKERS:
    depends_on:
      session-store: {condition: service_healthy}

  speech-service:
    <<: *runtime
    profiles: [speech]
    command: [start, speech-service]
    environment:
      <<: *runtime-settings
      BACKSTAY_AGENT_SERVER_ADDRESS: dns:///agent-server:9000

  memory-service:
    <<: *service
    command: [start, memory-service]
    environment:
      <<: [*store-client, *storage]
      # Not in depends_on, which would be a circle. Without it, case memory is left out.
      BACKSTAY_TOOL_HOST_ADDRESS: dns:///tool-host:9000
      BACKSTAY_DOCUMENT_SERVICE_ADDRESS:
      BACKSTAY_MEMORY_BYTES_PER_ACTOR:
      # An endpoint, in place of the image's own model.
      BACKSTAY_EMBEDDING_URL:
      BACKSTAY_EMBEDDING_MODEL:
      BACKSTAY_EMBEDDING_API_KEY:
      BACKSTAY_EMBEDDING_ALLOWED_HOSTS:
      BACKSTAY_EMBEDDING_PERSONAL_DATA:
    networks: [default, database]
    depends_on:
      postgres: {condition: service_healthy}
      session-store: {condition: service_healthy}

  session-store:
    <<: *service
    command: [start, session-store]
    environment:
      <<: [*settings, *storage]
      BACKSTAY_ADMIN_TOKEN: ${BACKSTAY_ADMIN_TOKEN:?Set it in .env, to 32 or more random characters.}
      BACKSTAY_OIDC_ISSUER:
      BACKSTAY_OIDC_AUDIENCE:
      BACKSTAY_OIDC_JWKS_URL:
      BACKSTAY_ARTIFACT_BYTES_PER_ACTOR:
      # For a bucket, set this one to nothing in .env, and give the rest.
      BACKSTAY_ARTIFACTS_DIR: ${BACKSTAY_ARTIFACTS_DIR-/artifacts}
      BACKSTAY_ARTIFACTS_BUCKET:
      BACKSTAY_ARTIFACTS_ENDPOINT:
      BACKSTAY_ARTIFACTS_REGION:
      BACKSTAY_ARTIFACTS_ACCESS_KEY_ID:
      BACKSTAY_ARTIFACTS_SECRET_ACCESS_KEY:
    volumes: ["artifacts:/artifacts"]
    networks: [default, database]
    depends_on:
      migrate: {condition: service_completed_successfully}
      postgres: {condition: service_healthy}

  migrate:
    <<: *container
    command: [migrate]
    environment: *storage
    networks: [database]
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: pgvector/pgvector:pg18
    command:
      - postgres
      - --max_connections=200
      # Statements and the details of errors can quote stored values.
      - --log_min_error_statement=panic
      - --log_error_verbosity=terse
    environment:
      POSTGRES_USER: backstay
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql"]
    networks: [database]
    shm_size: 256m
    restart: unless-stopped
    stop_grace_period: 1m
    logging: *logging
    healthcheck:
      # Over TCP, since the server that first creates the database answers on the socket too.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=backstay]
      interval: 5s
      start_period: 2m

networks:
  database:
    internal: true

volumes:
  artifacts:
  postgres:
