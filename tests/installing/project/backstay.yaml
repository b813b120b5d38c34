deployments:
  scripted:
    endpoint: ${MODEL_URL:-}
    model: scripted

routes:
  fast: [scripted]

speech:
  model: openai/whisper-tiny
  realtime_model: openai/whisper-tiny
