deployments:
  scripted:
    endpoint: ${MODEL_URL}
    model: scripted
    api_key: ${MODEL_API_KEY:-}

routes:
  agent.fast: [scripted]

roles:
  member: ["probe.*"]
  talker: [probe.chat]
  reviewer: []
  archivist: [system.artifacts.read]
