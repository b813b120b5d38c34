from backstay.sdk import Module

desk = Module("desk")


@desk.query
def read(size: int) -> str:
    """Read a long file."""
    return f"{size} bytes: " + "x" * size


@desk.query
def restricted() -> str:
    """Read what members may not."""
    return "Restricted."


desk.operation("chat", instructions="Help.", route="small", tools=[read, restricted])
desk.operation("recap", instructions="Help.", route="small", history="summarize")
desk.operation("private", route="small", history="summarize", classification="sensitive")
