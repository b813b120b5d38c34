deployments:
  scripted:
    endpoint: ${MODEL_URL}
    model: scripted
    parameters: {max_tokens: 100}

routes:
  agent.fast: [scripted]

roles:
  member: ["probe.*", "flows.*", "bench.*", "claims.*", "evidence.*", "inquiry.*", "edited.*"]
  reviewer: []
  courier: [system.runs.signal]
  reader: [system.runs.read]
