module: chores
operations:
  note:
    workflow:
      start: end
      nodes:
        end: {type: final, output: {text: input.message}}
  listen:
    workflow:
      start: hear
      nodes:
        hear: {type: wait, signal: go, timeout_seconds: 600, next: end}
        end: {type: final, output: {text: input.message}}
  review:
    workflow:
      start: ask
      nodes:
        ask: {type: approval, roles: [reviewer], timeout_seconds: 600, prompt: "{{ input.message }}", next: end}
        end: {type: final, output: {text: input.message}}
