# What each workload calls and holds. These are facts about Backstay, so they are not values.
#   calls    the services that it is given an address for, and a network path to
#   secrets  its keys of the Secret `secrets.backstay`
#   egress   its lists in `networkPolicy.egress`, besides dns and tracing
#   runtime  its word in `runtimes`, without which it is left out
#   public   whether platform services may call it over gRPC

gateway:
  calls: [agent-server, document-service, memory-service, session-store, speech-service]
  secrets: [BACKSTAY_SERVICE_TOKEN]

agent-server:
  calls: [memory-service, session-store, tool-host]
  secrets: [BACKSTAY_SERVICE_TOKEN]
  optionalSecrets: [BACKSTAY_TEMPORAL_API_KEY]
  egress: [models, temporal]
  public: true

tool-host:
  calls: [memory-service, session-store]
  secrets: [BACKSTAY_SERVICE_TOKEN]
  egress: [tools]

memory-service:
  calls: [session-store, tool-host]
  secrets: [BACKSTAY_SERVICE_TOKEN, DATABASE_URL, BACKSTAY_ENCRYPTION_KEY]
  optionalSecrets: [BACKSTAY_PREVIOUS_ENCRYPTION_KEY, BACKSTAY_EMBEDDING_API_KEY]
  egress: [database, embeddings]
  public: true

session-store:
  secrets: [BACKSTAY_SERVICE_TOKEN, DATABASE_URL, BACKSTAY_ENCRYPTION_KEY, BACKSTAY_ADMIN_TOKEN]
  optionalSecrets:
    - BACKSTAY_PREVIOUS_ENCRYPTION_KEY
    - BACKSTAY_DIRECT_DATABASE_URL
    - BACKSTAY_ARTIFACTS_ACCESS_KEY_ID
    - BACKSTAY_ARTIFACTS_SECRET_ACCESS_KEY
  egress: [artifacts, database, oidc]

document-service:
  calls: [session-store]
  secrets: [BACKSTAY_SERVICE_TOKEN]
  egress: [models]
  runtime: documents
  public: true

speech-service:
  calls: [agent-server, session-store]
  secrets: [BACKSTAY_SERVICE_TOKEN]
  egress: [models]
  runtime: speech
  public: true

migrate:
  secrets: [DATABASE_URL, BACKSTAY_ENCRYPTION_KEY]
  optionalSecrets: [BACKSTAY_PREVIOUS_ENCRYPTION_KEY]
  egress: [database]
