module: desk
operations:
  chat:
    route: fast
    subagents: [document.ocr.fast]
