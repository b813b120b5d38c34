deployments:
  scripted:
    endpoint: ${MODEL_URL}
    model: scripted
    parameters: {max_tokens: 100}

  relayed: {endpoint: "${MODEL_URL}", model: scripted, relay: true}
  priced:
    endpoint: ${MODEL_URL}
    model: scripted
    parameters: {max_tokens: 100}
    price: {input: 1000, output: 1000}

routes:
  agent.relayed: [relayed, scripted]
  agent.priced: [priced]
  agent.fast: [scripted]

roles:
  member: ["probe.*", "flows.*", "teams.*", "bench.*", "claims.*", "evidence.*", "inquiry.*", "edited.*"]
  librarian: [manuals.read]
  reviewer: []
  lead: [teams.hand_over]
  hand: [teams.helper, probe.*]
  courier: [system.runs.signal]
  reader: [system.runs.read]
