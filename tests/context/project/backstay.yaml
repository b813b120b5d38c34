deployments:
  small: {endpoint: "${MODEL_URL}", model: small, context_tokens: 4000}
routes:
  small: [small]
roles:
  member: [desk.chat, desk.recap, desk.private, desk.briefed, desk.read, desk.notices]
  clerk: [desk.*]
  auditor: [system.runs.read]
