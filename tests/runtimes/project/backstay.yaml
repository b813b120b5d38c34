deployments:
  scripted:
    endpoint: ${MODEL_URL}
    model: scripted

routes:
  fast: [scripted]

roles:
  member: ["desk.*"]
