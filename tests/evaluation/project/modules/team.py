from backstay import Module

team = Module("team")

for name, child in {
    "chat": "desk.chat",
    "over_chat": "team.chat",
    "stranded": "desk.stranded",
    "over_stranded": "team.stranded",
}.items():
    given = {"message": "input.message"}
    nodes = {
        "ask": {"type": "subagent", "operation": child, "input": given, "next": "done"},
        "done": {"type": "final", "output": {"text": "nodes.ask.text"}},
    }
    team.operation(name, workflow={"start": "ask", "nodes": nodes})
