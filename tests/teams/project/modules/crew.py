"""Leads and workers, on the direct loop and on engines."""

from backstay import Approval, Module, Source, Sourced

crew = Module("crew")


@crew.query
def read_file(name: str) -> Sourced:
    """Read a file."""
    return Sourced(f"It says {name}.", [Source(name, name, kind="file")])


@crew.command(approval=Approval(roles=["reviewer"]))
def refund(order: str) -> str:
    """Refund an order."""
    return f"refunded {order}"


TOOLS = [read_file, refund]
TEAM = {"ann": "crew.plain", "bob": "crew.mock", "cal": "crew.discreet", "dee": "crew.strict"}

crew.operation("plain", route="fast", tools=TOOLS, description="Asks a model.")
crew.operation("mock", engine="mock", tools=TOOLS, description="Follows a script.")
crew.operation("discreet", route="fast", data_policy={"personal_data": "redact"})
crew.operation("strict", route="fast", data_policy={"personal_data": {"tool_results": "reject"}})
crew.operation("lead", route="fast", tools=TOOLS, team=TEAM, description="Leads.")
crew.operation("mock_lead", engine="mock", team=TEAM)
crew.operation("thrifty", route="fast", team=TEAM, budget={"children": 2, "parallel": 1})
crew.operation("above", route="fast", subagents=["crew.lead"])

crew.operation("crush", engine="crush", route="fast")
crew.operation("pi", engine="pi", route="fast")
crew.operation("goose", engine="goose", route="fast", team={"ann": "crew.crush", "bob": "crew.pi"})
