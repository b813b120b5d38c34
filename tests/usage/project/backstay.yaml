deployments:
  priced:
    endpoint: ${MODEL_URL}
    model: scripted
    parameters: {max_tokens: 100}
    price: {input: 0.1, cached: 0.000001, output: 0.7}
  unpriced:
    endpoint: ${MODEL_URL}
    model: scripted
    parameters: {max_tokens: 100}
  absent:
    endpoint: ${CLOSED_URL}
    model: scripted
    price: {input: 1, output: 1}

routes:
  priced: [priced]
  unpriced: [unpriced]
  either: [unpriced, priced]
  detour: [absent, priced]

roles:
  member: ["probe.*"]
  reader: [system.usage.read]
  manager: [system.limits.manage]
