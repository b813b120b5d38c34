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
  ask:
    workflow:
      start: ask
      nodes:
        ask: {type: input, timeout_seconds: 600, prompt: "{{ input.message }}", next: end}
        end: {type: final, output: nodes.ask}
  write:
    workflow:
      start: letter
      nodes:
        letter: {type: tool, tool: probe.notify, arguments: {key: input.message}, next: end}
        end: {type: final, output: {text: nodes.letter}}
  send-off:
    workflow:
      start: later
      nodes:
        later: {type: job, operation: chores.note, delay_seconds: 0.5, next: end}
        end: {type: final, output: {text: nodes.later.runId}}
  await-note:
    workflow:
      start: job
      nodes:
        job: {type: job, operation: chores.note, wait: true, next: end}
        end: {type: final, output: {text: nodes.job.text}}
  await-listen:
    budget: {tool_calls: 101, seconds: 300}
    workflow:
      start: job
      nodes:
        job: {type: job, operation: chores.listen, wait: true, budget: {tokens: 7}, next: end}
        end: {type: final, output: {text: nodes.job.text}}
  send-each:
    workflow:
      start: part
      nodes:
        part:
          type: subgraph
          on_failure: {retry: 1, backoff_seconds: 0}
          next: end
          body:
            start: hear
            nodes:
              hear: {type: wait, signal: list, timeout_seconds: 600, next: all}
              all:
                type: each
                over: nodes.hear
                next: lapse
                body:
                  start: job
                  nodes:
                    job: {type: job, operation: chores.note, input: {message: item}, next: sent}
                    sent: {type: final, output: nodes.job}
              lapse: {type: wait, signal: never, timeout_seconds: 0.1, next: over}
              over: {type: final, output: "null"}
        end: {type: final, output: {text: input.message}}
