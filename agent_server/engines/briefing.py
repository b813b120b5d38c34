"""What an engine is told beside the message. It comes from the log, so no process need last."""

from dataclasses import dataclass

from agent_server.context.conversations import Conversation
from agent_server.context.passages import fitting, introduced
from agent_server.context.request import offered_tools, require_screen
from agent_server.engines.adapters.contract import Prompt
from backstay.errors import BackstayError, Code
from backstay.shared.engines import Registered
from backstay.shared.guard import Guard
from backstay.shared.models.requests import output_paragraph
from backstay.shared.release import Deployment, Tool
from backstay.shared.routing import why_unfit
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.screening import Findings

_NO_MODEL = Deployment(name="", endpoint="", model="")


@dataclass(frozen=True, slots=True)
class Briefing:
    """All of it has passed the data policy."""

    deployment: Deployment  # The route's first. Each request is still routed for itself.
    tools: tuple[Tool, ...]
    instructions: str
    earlier_turns: bytes
    callers: tuple[bytes, ...]  # Those of them that the caller sent, for this run alone.
    message: str

    def prompt(self, instructions_told: str | None) -> Prompt:
        """For a process that has had the earlier turns, say what it was last instructed."""
        parts = []
        if self.instructions and self.instructions != instructions_told:
            parts.append(f"Instructions:\n{self.instructions}\n\n")
        if self.earlier_turns and instructions_told is None:
            parts.append(f"The conversation so far, as JSON:\n[{self.earlier_turns.decode()}]\n\n")
        return Prompt(self.message, "".join(parts))


def brief(engine: Registered, run: ActiveRun, conversation: Conversation, guard: Guard) -> Briefing:
    operation, turn, screen = run.operation, conversation.turn, conversation.screen
    require_screen(run, screen, guard)
    require_governed(engine, sensitive=screen.sensitive)
    findings = Findings()
    instructions = turn.instructions(operation.instructions)
    paragraphs = [screen.repeated("instructions", instructions, findings)]
    if operation.output:
        schema = screen.schema("instructions", operation.output, findings)
        paragraphs.append(output_paragraph(schema))
    tools = offered_tools(run, conversation, guard, findings)

    # Half of the window is left for the engine's own instructions and its work.
    room, gathered = conversation.history.reach // 4, turn.passages or []
    passages = [gathered[place] for place in fitting(gathered, room)]
    for passage in passages:
        findings.add(passage.findings)
    findings.add(turn.findings)
    findings.raise_if_refused()
    callers = turn.caller_history.shown(turn.caller_history.left_out_to_fit(room))
    window = conversation.history.window(room - sum(map(len, callers)))
    return Briefing(
        _first_deployment(engine, run, guard) if engine.wire else _NO_MODEL,
        tuple(tools),
        "\n\n".join(filter(None, paragraphs)),
        b",".join([*window.messages, *callers]),
        tuple(callers),
        introduced(turn.shown_prompt, passages) if passages else turn.shown_prompt,
    )


def require_governed(engine: Registered, *, sensitive: bool) -> None:
    if sensitive and not engine.is_governed:
        message = f"The run is sensitive, and the requests of {engine.name} cannot be screened."
        raise BackstayError(Code.EGRESS_REFUSED, message)


def _first_deployment(engine: Registered, run: ActiveRun, guard: Guard) -> Deployment:
    route = run.operation.route
    for deployment in guard.release.deployments_of(route):
        if deployment.endpoint and not why_unfit(deployment, engine.needs, sensitive=False):
            return deployment
    message = f"The route {route!r} has no deployment with an endpoint that {engine.name} can use."
    raise BackstayError(Code.MODEL_ROUTE_UNAVAILABLE, message)
