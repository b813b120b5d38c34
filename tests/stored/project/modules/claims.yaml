module: claims
operations:
  review:
    route: fast
    workflow:
      start: fan
      nodes:
        fan: {type: parallel, next: [facts, opinion]}
        facts: {type: tool, tool: shop.order_status, arguments: {order_id: "'A-7'"}, next: both}
        opinion: {type: model, prompt: "{{ input.message }}", next: both}
        both: {type: join, next: parcel}
        parcel: {type: input, prompt: "Has it come?", timeout_seconds: 120, next: done}
        done:
          type: final
          output: {text: "[nodes.facts, nodes.opinion.text, nodes.parcel.text].join(' ')"}
