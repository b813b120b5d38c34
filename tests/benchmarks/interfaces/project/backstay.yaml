deployments:
  scripted:
    endpoint: ${MODEL_URL}
    model: scripted
    context_tokens: 1000000
    price: {input: 0.15, output: 0.60}

routes:
  agent.fast: [scripted]

roles:
  member: ["desk.*"]
  reviewer: []
