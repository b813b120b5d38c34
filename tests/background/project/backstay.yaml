deployments:
  relayed:
    endpoint: ${MODEL_URL}
    model: scripted
    relay: true
  scripted:
    endpoint: ${MODEL_URL}
    model: scripted
    parameters: {max_tokens: 100}

routes:
  agent.fast: [relayed, scripted]

roles:
  member: ["probe.*", "chores.*", "errands.*"]
  narrow: [errands.hand-off, errands.submit]
  reviewer: []

webhooks:
  everything:
    url: ${RECEIVER}/everything?code=in-the-url
    secret: ${HOOK_SECRET}
    tenant: heard
  failures:
    url: ${RECEIVER}/failures
    secret: ${HOOK_SECRET}
    tenant: heard
    events: [run.failed]
    operations: [chores.review]
  flaky:
    url: ${RECEIVER}/flaky
    secret: ${HOOK_SECRET}
    tenant: unlucky
  dead:
    url: ${RECEIVER}/dead
    secret: ${HOOK_SECRET}
    tenant: unlucky
