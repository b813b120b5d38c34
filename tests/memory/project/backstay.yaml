deployments:
  scripted:
    endpoint: ${MODEL_URL}
    model: scripted
  small:
    endpoint: ${MODEL_URL}
    model: small
    context_tokens: 4000

routes:
  agent.fast: [scripted]
  agent.small: [small]

roles:
  member: ["desk.*", "annex.*"]
