from backstay import Approval, Module

desk = Module("desk")


@desk.query
def lookup() -> str:
    """Look an order up."""
    return "Found."


@desk.command
def refund() -> str:
    """Refund an order."""
    return "Refunded."


@desk.command(approval=Approval(roles=["reviewer"]))
def escalate() -> str:
    """Ask a manager."""
    return "Escalated."


desk.operation("code", route="agent.fast", tools=["system.run_code", escalate])
desk.operation(
    "help",
    route="agent.fast",
    tools=[lookup, refund, escalate],
    skills=["refunds@1.10", "courtesy", "data-verification"],
    uploaded_skills=["*", "frozen@1"],
)
desk.operation("engine", engine="mock", tools=[refund], skills=["refunds", "courtesy"])
desk.operation(
    "flow",
    workflow={
        "start": "add",
        "nodes": {
            "add": {
                "type": "tool",
                "tool": "system.run_code",
                "arguments": {"code": "input.message"},
                "next": "done",
            },
            "done": {"type": "final", "output": {"text": "nodes.add.stdout"}},
        },
    },
)
