deployments:
  main:
    endpoint: ${MODEL_URL:-}
    model: ${MODEL_NAME:-default}
    api_key: ${MODEL_API_KEY:-}
    context_tokens: ${MODEL_CONTEXT_TOKENS:-128000}

allowed_hosts: ["${MODEL_HOST:-}"]

routes:
  agent.plant: [main]

roles:
  operator: ["plant.*"]
  engineer: []  # Runs nothing, and approves each write.
