deployments:
  priced: {endpoint: "${MODEL_URL}", model: scripted, price: {input: 1, output: 2}}
  unpriced: {endpoint: "${MODEL_URL}", model: scripted}

routes:
  agent.fast: [priced]
  unpriced: [unpriced]
  nowhere: []

roles:
  member: ["desk.*", "grading.*", "team.*"]
  talker: [desk.chat]
  reviewer: []
