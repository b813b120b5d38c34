deployments:
  scripted:
    endpoint: ${MODEL_URL}
    model: scripted

routes:
  agent.fast: [scripted]

roles:
  member: ["desk.*"]
  clerk: [desk.help, desk.lookup]
  reviewer: []
