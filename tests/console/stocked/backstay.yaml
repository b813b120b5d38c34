deployments:
  priced:
    endpoint: ${MODEL_URL}
    model: scripted
    price: {input: 2, cached: 1, output: 8}
  unpriced:
    endpoint: ${MODEL_URL}
    model: scripted

routes:
  priced: [priced]
  unpriced: [unpriced]
  speech.dictation.polish: [priced]

speech:
  model: openai/whisper-tiny

roles:
  member: ["desk.*", "document.*", "speech.*"]
