deployments:
  directed:
    endpoint: ${WORLD_URL}/v1
    model: directed
    api_key: ${MODEL_API_KEY:-}

routes:
  agent.fast: [directed]

roles:
  member: ["bank.*"]
