deployments:
  main: {endpoint: "${MODEL_URL}", model: scripted, vision: true}
routes:
  agent.fast: [main]
roles:
  member: ["shop.*"]
  reviewer: []
