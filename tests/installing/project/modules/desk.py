from backstay import Module

desk = Module("desk")


@desk.query
def opening_hours() -> str:
    """Say when the shop is open."""
    return "From nine to five."


desk.operation(
    "chat",
    route="fast",
    recall=True,
    knowledge=[desk.knowledge_base("manuals")],
    tools=[opening_hours, "system.run_code"],
)
