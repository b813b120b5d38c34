deployments:
  scripted: {endpoint: "${MODEL_URL}", model: scripted, capabilities: [tools, vision]}
  small: {endpoint: "${MODEL_URL}", model: small, context_tokens: 4000}

routes:
  small: [small]
  agent.fast: [scripted]

roles:
  member: ["desk.*"]
  talker: [desk.chat]
  keeper: [system.sources.forget]
