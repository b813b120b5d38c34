module: claims
operations:
  review:
    workflow:
      start: fan
      on_failure: fail
      nodes:
        fan: {type: parallel, next: [facts, opinion]}
        facts: {type: tool, tool: bench.lookup, arguments: {key: input.message}, next: both}
        opinion: {type: model, route: agent.fast, prompt: "{{ input.message }}", next: both}
        both: {type: join, next: gate}
        gate: {type: condition, if: "size(nodes.opinion.text) > 0", then: sign, else: done}
        sign: {type: approval, roles: [reviewer], timeout_seconds: 86400, next: done}
        done: {type: final, output: {text: nodes.opinion.text}}
