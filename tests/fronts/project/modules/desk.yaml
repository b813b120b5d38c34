module: desk
operations:
  talk:
    description: Talks about the secret plan.
    instructions: Be kind.
    route: agent.fast
    data_policy: {secrets: {prompt: reject}, personal_data: {prompt: redact}}
  look:
    route: eyes
    max_images: 2
  narrow:
    route: narrow
  wrapped:
    route: agent.fast
    prompt: "Translate: {{ input.message }}"
  trusting:
    route: agent.fast
    prompt: "Translate: {{ input.message }}"
    trust_history: true
  count:
    route: agent.fast
    input: {type: object, properties: {what: {type: string}, times: {type: integer}}}
    send: [""]
    output: {type: object, properties: {count: {type: integer}}, required: [count]}
  lead:
    route: agent.fast
    subagents: [probe.chat, remote.helper]
  boss:
    route: agent.fast
    team: {clerk: probe.chat}
  outside:
    engine: mock
    data_policy: {personal_data: redact}
  ask:
    workflow:
      start: colour
      nodes:
        colour: {type: input, prompt: "Which colour?", timeout_seconds: 600, next: done}
        done: {type: final, output: {text: "'You said ' + nodes.colour.text"}}
  insist:
    workflow:
      start: help
      nodes:
        help: {type: subagent, operation: remote.helper, on_failure: {retry: 2}, next: done}
        done: {type: final, output: {text: nodes.help.text}}
