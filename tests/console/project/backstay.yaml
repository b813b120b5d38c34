deployments:
  main: {endpoint: "${MODEL_URL}", model: scripted, capabilities: [tools, vision]}
routes:
  agent.fast: [main]
roles:
  member: ["shop.*"]
  reviewer: []
