deployments:
  scripted:
    endpoint: ${MODEL_URL}
    model: scripted

routes:
  fast: [scripted]
  speech.dictation.polish: [scripted]

speech:
  model: openai/whisper-tiny
  max_audio_seconds: 120

roles:
  member: ["speech.*"]
  caller: [speech.live, "desk.*"]
  clerk: []
