deployments:
  scripted: {endpoint: "${MODEL_URL}", model: scripted, capabilities: [tools, vision]}

routes:
  agent.fast: [scripted]

roles:
  member: ["desk.*"]
  talker: [desk.chat]
  keeper: [system.sources.forget]
