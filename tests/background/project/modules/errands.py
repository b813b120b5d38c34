from dataclasses import asdict

from backstay import Module, ToolContext

errands = Module("errands")


@errands.command(idempotent=True)
async def submit(
    context: ToolContext, operation: str, message: str, delay: float = 0, key: str | None = None
) -> dict:
    """Submit a job, and again as a rerun would."""
    arguments = {"delay_seconds": delay, "idempotency_key": key}
    await context.jobs.submit(operation, {"message": message}, **arguments)
    return asdict(await context.jobs.submit(operation, {"message": message}, **arguments))


@errands.query
def state(context: ToolContext, run_id: str) -> dict:
    """Read a job, without giving way."""
    return asdict(context.jobs.get(run_id))


def resubmit(given, context: ToolContext):
    context.jobs.submit("again", given)


errands.operation("chat", route="agent.fast", tools=[state])
errands.operation("hand-off", route="agent.fast", tools=[submit, state])
errands.operation("again", route="agent.fast", prepare=resubmit)
errands.operation(
    "frugal", route="agent.fast", tools=[submit], budget={"attempts": 3, "children": 1}
)
errands.operation(
    "guarded", route="agent.fast", tools=[submit], delegated_tools=[], classification="sensitive"
)
