module: receipts
operations:
  print:
    permission: flows.print
    input: {type: object, properties: {item: {type: string}, card: {type: string}}}
    send: [/item]
    workflow:
      start: done
      nodes:
        done: {type: final, output: {text: "input.item + ' on ' + input.card"}}
