# Every saved database was made with this project. Add to it, and take nothing away.
deployments:
  scripted:
    endpoint: ${MODEL_URL}
    model: scripted
    price: {input: 0.15, output: 0.60}

routes:
  fast: [scripted]

roles:
  member: ["shop.*", "claims.*"]
  reviewer: []
