deployments:
  scripted:
    endpoint: ${MODEL_URL}
    model: scripted
    context_tokens: 128000

routes:
  agent.fast: [scripted]

roles:
  member: ["bench.*"]
  reviewer: []
