deployments:
  scripted:
    endpoint: ${MODEL_URL}
    model: scripted
    api_key: ${MODEL_API_KEY}
    capabilities: [tools, anthropic_messages, openai_responses, gemini, cursor]

routes:
  agent.fast: [scripted]

roles:
  member: ["desk.*"]
  hand: [desk.cursor]
  reviewer: []
