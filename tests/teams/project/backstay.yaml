deployments:
  scripted:
    endpoint: ${MODEL_URL}
    model: scripted

routes:
  fast: [scripted]

roles:
  member: ["crew.*"]
  foreman: [crew.lead, crew.plain]
  reviewer: []
