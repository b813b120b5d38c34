deployments:
  scripted:
    endpoint: ${MODEL_URL}
    model: scripted
  narrow:
    endpoint: ${MODEL_URL}
    model: scripted
    context_tokens: 1000
  eyes:
    endpoint: ${MODEL_URL}
    model: scripted
    capabilities: [tools, vision]

routes:
  eyes: [eyes]
  agent.fast: [scripted]
  narrow: [narrow]

remote_agents:
  helper:
    url: ${HELPER_URL}
    api_key: ${HELPER_KEY}
    description: Helps from afar.
    data_policy: {personal_data: redact}
  strict:
    url: ${HELPER_URL}
    data_policy: {secrets: reject}
  hasty:
    url: ${HELPER_URL}
    timeout_seconds: 3
  lost:
    url: ${HELPER_URL}elsewhere

roles:
  member: ["probe.*", "desk.*", "remote.*"]
  talker: [probe.chat]
  reviewer: []
