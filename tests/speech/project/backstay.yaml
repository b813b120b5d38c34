deployments:
  scripted:
    endpoint: ${MODEL_URL}
    model: scripted

routes:
  speech.dictation.polish: [scripted]

speech:
  model: openai/whisper-tiny
  max_audio_seconds: 120

roles:
  member: ["speech.*"]
