module: desk
operations:
  chat:
    route: fast
    subagents: [document.ocr.fast]
  file:
    workflow:
      start: read
      nodes:
        read:
          type: subagent
          operation: document.ocr.fast
          input: {source: {artifactId: input.message}}
          next: done
        done: {type: final, output: {text: nodes.read.text}}
