module: office
operations:
  file:
    permission: desk.chat
    workflow:
      start: read
      on_failure: fail
      nodes:
        read: {type: tool, tool: desk.read, arguments: {note: input.message}, next: quote}
        quote:
          type: subgraph
          input: {text: nodes.read}
          body: {start: same, nodes: {same: {type: final, output: {text: input.text}}}}
          next: copy
        copy: {type: artifact, content: "{{ nodes.quote.text }}", next: done}
        done: {type: final, output: {text: nodes.copy.artifactId}}
  lend:
    permission: desk.chat
    input: {type: object, properties: {note: {type: string}, until: {type: number}}}
    send: [""]
    workflow:
      start: read
      nodes:
        read:
          type: tool
          tool: desk.read
          arguments: {note: input.note, expires_at: input.until}
          next: copy
        copy: {type: artifact, content: "{{ nodes.read }}", next: done}
        done: {type: final, output: {text: nodes.copy.artifactId}}
