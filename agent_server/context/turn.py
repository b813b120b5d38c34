"""One run's part of a conversation. A live run and a reading of its log build the same one."""

import asyncio
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec.json import decode

from agent_server.context.caller_history import CallerHistory
from agent_server.context.passages import Quoted, quoted, with_passages
from agent_server.context.shedding import Shedding
from agent_server.context.versions import (
    SHED,
    WINDOW,
    Named,
    Sources,
    apply_changes,
    named,
    named_use,
)
from backstay.agent.v1.runs_pb2 import Citation
from backstay.errors import Code
from backstay.internal.store.v1.log_pb2 import (
    Carried,
    ContextVersion,
    Event,
    ModelRequested,
    ModelResponded,
    RunPrepared,
    RunStarted,
    SourceUse,
    ToolCall,
    ToolResult,
)
from backstay.shared.models import RequestedCall, assistant_message, tool_message, user_message
from backstay.shared.models.images import with_images, without_images
from backstay.shared.screening import USUAL_SCREEN, Field, Findings, Screen
from backstay.shared.sources import CASE, case_id_in, uses_in

# Servers refuse a user message straight after another, or after a tool result.
_NO_ANSWER = assistant_message("(That turn ended before I had answered.)")

_NO_MESSAGE = user_message("(This message is left out, since a source has been withdrawn.)")

_GO_ON = assistant_message("(I see that there is more to your message.)")

# A turn that failed so may hold what the provider refused, and would fail every later one.
_REFUSALS = {Code.CONTEXT_OVERFLOW, Code.CONTENT_FILTERED, Code.PROVIDER_REJECTED}
# And the input that a hook or a policy refused must not reach the model through history.
_REFUSALS |= {Code.PREPARE_FAILED, Code.EGRESS_REFUSED}
_ABRIDGED_CHARACTERS = 1000
_KEPT_BACK = "(This answer is left out.)"
_RESULT_WITHHELD = "(The call succeeded. Its result is left out.)"
_REASON_WITHHELD = "(The reason is left out.)"


class Turn:
    def __init__(
        self,
        run_id: str,
        first_sequence: int,
        screen: Screen = USUAL_SCREEN,
        *,
        longest_text: int | None = None,
    ) -> None:
        self.run_id = run_id
        self.first_sequence = first_sequence
        self.steps = 0
        self.tool_rounds = 0
        self.invalid_rounds_in_a_row = 0
        self.rejected_answers = 0
        self.correction = ""  # Of the last of those.
        self.is_engaged = False  # An external engine has been given it.
        self.waiting_steers: list[str] = []
        self.prepared: RunPrepared | None = None
        self.case = ""  # The id of the source that stands for its case.
        self.passages: list[Quoted] | None = None  # None until they have been gathered.
        self.sources: list[Citation] = []
        self.uses: list[SourceUse] = []  # Until the holdings take them.
        self.withheld_in_a_row = 0
        self.image_ids: Sequence[str] = ()
        self.carried: Carried | None = None
        self.provider_ids: set[str] = set()
        self.findings = Findings()
        self.context: ContextVersion | None = None  # That of its newest request.
        self._named: Sources = {}
        self._unread_versions: list[ContextVersion] = []
        self._screen = screen
        self._too_sensitive = False
        self._longest_text = longest_text
        self._events: list[Event] = []
        self._messages: list[bytes] = []
        self._answered = False
        self._calls: list[ToolCall] = []
        self._results: dict[str, ToolResult] = {}
        # By place in `_messages`: a deployment, and the message as that one needs it back.
        self._with_reasoning: dict[int, tuple[str, bytes]] = {}
        # Likewise: what the message is, its id, and the sources that it holds.
        self._origins: dict[int, tuple[str, str, Sequence[SourceUse]]] = {0: ("prompt", "", ())}
        self._shedding = Shedding()

    @property
    def open_calls(self) -> list[ToolCall]:
        return [call for call in self._calls if call.tool_call_id not in self._results]

    @property
    def results(self) -> list[ToolResult]:
        """Of its last step's calls, once none is open."""
        return [self._results[call.tool_call_id] for call in self._calls]

    @property
    def shown_prompt(self) -> str:
        content: str = decode(self._messages[0])["content"]
        return content

    @property
    def started(self) -> RunStarted:
        return self._events[0].run_started

    @cached_property
    def caller_history(self) -> CallerHistory:
        return CallerHistory(self.started.history, self._screen)

    @property
    def message(self) -> str:
        """The input that may leave, as the run was started with it."""
        return self.started.message

    @property
    def prompt(self) -> str:
        """The user's message as the model gets it, before the data policy."""
        prepared = self.prepared
        return prepared.prompt if prepared and prepared.HasField("prompt") else self.message

    @property
    def case_id(self) -> str:
        return case_id_in(self.case)

    @property
    def citable(self) -> list[Citation]:
        """With those of the passages that its newest request showed."""
        shown = self.shown_passages(self.context) if self.context else ()
        return [*self.sources, *(c for each in shown if (c := each.passage.citation).id)]

    @property
    def named(self) -> Sources:
        """The sources of its newest request. Only a turn that makes another needs them."""
        for version in self._unread_versions:
            apply_changes(self._named, version.sources)
        self._unread_versions.clear()
        return self._named

    @cached_property
    def workspace_lock(self) -> asyncio.Lock:
        """Calls that share the working directory go one at a time, in the order asked."""
        return asyncio.Lock()

    @property
    def opening_bytes(self) -> int:
        return len(self._messages[0])

    def instructions(self, declared: str) -> str:
        prepared = self.prepared
        return prepared.instructions if prepared and prepared.HasField("instructions") else declared

    def apply(self, *events: Event) -> None:
        for event in events:
            match event.WhichOneof("kind"):
                case "run_started":
                    self.image_ids = event.run_started.image_ids
                    self._start(event.run_started)
                case "run_prepared":
                    self._add_prepared(event.run_prepared)
                case "context_gathered":
                    passages = event.context_gathered.passages
                    self.passages = [quoted(each, self._screen) for each in passages]
                case "model_requested":
                    self._add_request(event.model_requested)
                case "model_responded":
                    self._add_step(event.model_responded)
                case "tool_completed":
                    self._add_result(event.tool_completed.tool_call_id, event.tool_completed.result)
                case "sources_withheld":
                    self.withheld_in_a_row += 1
                case "steer_received":
                    self.waiting_steers.append(event.steer_received.message)
                case "steer_delivered":
                    self._add_steer(self.waiting_steers.pop(0))
                case "answer_rejected":
                    correction = self._shown("earlier_output", event.answer_rejected.correction)
                    self._add(user_message(correction), "correction", f"step-{self.steps}")
                    self._answered, self.correction = False, correction
                    self.rejected_answers += 1
                case "engine_engaged":
                    self.is_engaged = True
            self.uses += uses_in(event)
            self._events.append(event)

    def encode(
        self,
        deployment: str,
        image_urls: Sequence[str] = (),
        passages: Sequence[Quoted] = (),
        shed_before: int = 0,
    ) -> bytes:
        """The turn so far, for a request."""
        messages = self._messages_for(deployment)
        messages[1:shed_before] = map(self._shedding.shed, messages[1:shed_before])
        if passages:
            messages[0] = with_passages(messages[0], passages)
        if image_urls:
            messages[0] = with_images(messages[0], image_urls)
        return b",".join(messages)

    def shed_before(self, deployment: str, room: int) -> int:
        """The place before which messages are cut short for the turn to fit, if it can."""
        place = self.context.shed_before if self.context else 0
        if self.tool_rounds < 2:
            return place
        return self._shedding.place_to_fit(self._messages_for(deployment), place, room)

    def shown_passages(self, context: ContextVersion) -> list[Quoted]:
        if not self.passages:
            return []
        left_out = set(context.passages_left_out)
        return [each for place, each in enumerate(self.passages) if place not in left_out]

    def name_sources(self, context: ContextVersion) -> Iterator[Named]:
        if self.started.history:
            yield from self.caller_history.name_sources(context.caller_turns_left_out)
        for place, each in enumerate(self.passages or ()):
            yield named_use(each.passage.use, WINDOW if place in context.passages_left_out else "")
        for place, message in enumerate(self._messages):
            kind, id_, uses = self._origins.get(place) or ("message", str(place), ())
            is_shed = place < context.shed_before and self._shedding.shed(message) != message
            shed = SHED if is_shed else ""
            yield named(kind, id_, message, shed)
            for use in uses:
                yield named_use(use, shed)

    def encode_ended(self, error_code: str = "") -> bytes:
        """The turn as later runs show it. Empty if they leave it out."""
        if self._too_sensitive:
            return b""
        if error_code in _REFUSALS:
            if not self.steps:
                return b""
            # What its tools did is kept.
            abridged = Turn(
                self.run_id, self.first_sequence, self._screen, longest_text=_ABRIDGED_CHARACTERS
            )
            abridged.apply(*_without_unanswered_steers(self._events))
            abridged.waiting_steers.clear()
            if error_code != Code.CONTEXT_OVERFLOW:
                abridged._withhold_last_results()
            return abridged.encode_ended()
        messages = self._messages
        if self.image_ids:  # History is kept encoded, so it must hold nothing that can be deleted.
            messages = [without_images(messages[0], len(self.image_ids)), *messages[1:]]
        if not self._answered:
            messages = [*messages, _NO_ANSWER]
        for steer in self.waiting_steers:
            messages = [*messages, user_message(self._shown("prompt", steer)), _NO_ANSWER]
        return b",".join(messages)

    def _messages_for(self, deployment: str) -> list[bytes]:
        messages = list(self._messages)
        for place, (source, message) in self._with_reasoning.items():
            if source == deployment:
                messages[place] = message
        return messages

    def _add(self, message: bytes, kind: str, id_: str, uses: Sequence[SourceUse] = ()) -> None:
        self._origins[len(self._messages)] = (kind, id_, uses)
        self._messages.append(message)

    def _carry(self, holder: RunPrepared | ToolResult) -> None:
        if holder.HasField("carried"):
            self.carried = self.carried or Carried()
            self.carried.MergeFrom(holder.carried)

    def _add_request(self, request: ModelRequested) -> None:
        if request.egress.sensitive:  # A deploy may have made it so after the run had started.
            self._too_sensitive = not self._screen.sensitive
        if request.context.summarizing:
            return
        self.context = request.context
        self._unread_versions.append(request.context)

    def _add_prepared(self, prepared: RunPrepared) -> None:
        if prepared.keeps_message_back and not prepared.HasField("prompt"):  # Withheld or erased.
            self._messages[0], self.findings = _NO_MESSAGE, Findings()
            return
        self._origins[0] = ("prompt", "", prepared.uses)
        self.prepared = prepared
        self._carry(prepared)
        self.case = next((use.source.id for use in prepared.uses if use.source.kind == CASE), "")
        self.sources += prepared.sources
        if prepared.HasField("prompt") or self._messages[0] is _NO_MESSAGE:
            if len(self._messages) == 1:  # The message that it replaces will not be sent.
                self.findings = Findings()
            self._messages[0] = user_message(self._shown("prompt", self.prompt))

    def _start(self, started: RunStarted) -> None:
        self._too_sensitive = started.sensitive and not self._screen.sensitive
        self._screen = self._screen.for_turn(started)
        self._messages.append(user_message(self._shown("prompt", started.message)))

    def _add_steer(self, message: str) -> None:
        if not self._answered:
            self._messages.append(_GO_ON)
        self._add(user_message(self._shown("prompt", message)), "steer", str(len(self._messages)))
        self._answered = False

    def _add_step(self, step: ModelResponded) -> None:
        calls = [
            RequestedCall(call.provider_name, call.provider_id, self._arguments(call))
            for call in step.tool_calls
        ]
        said = _KEPT_BACK if step.for_callers_only else step.text
        text, before = self._shown("earlier_output", said), self._events[-1]
        if before.HasField("reasoning_kept"):
            message = assistant_message(text, calls, before.reasoning_kept.reasoning_json)
            self._with_reasoning[len(self._messages)] = (before.reasoning_kept.deployment, message)
        if calls:
            self._shedding.round_places.append(len(self._messages))
        self._add(assistant_message(text, calls), "model-output", step.step_id)
        self._calls, self._results, self._answered = list(step.tool_calls), {}, not calls
        self.provider_ids.update(call.provider_id for call in calls)
        self.steps += 1
        self.withheld_in_a_row = 0
        self.tool_rounds += bool(calls)

    def _add_result(self, tool_call_id: str, result: ToolResult) -> None:
        """Results go to the model in the order asked, whatever order they came in."""
        self._results[tool_call_id] = result
        self._carry(result)
        if len(self._results) < len(self._calls):
            return
        results = self.results
        for call, each in zip(self._calls, results, strict=True):
            self.sources += each.sources
            text = self._shown("tool_results", each.text)
            text = f"{each.error_code}: {text}" if each.error_code else text
            message = tool_message(call.provider_id, text)
            self._add(message, "tool-result", call.tool_call_id, each.uses)
        invalid = all(each.error_code == Code.TOOL_ARGUMENTS_INVALID for each in results)
        self.invalid_rounds_in_a_row = self.invalid_rounds_in_a_row + 1 if invalid else 0

    def _withhold_last_results(self) -> None:
        """The provider had taken all that came before them, so they are what it refused."""
        for place, call in enumerate(self._calls, -len(self._calls)):
            code = self._results[call.tool_call_id].error_code
            text = f"{code}: {_REASON_WITHHELD}" if code else _RESULT_WITHHELD
            self._messages[place] = tool_message(call.provider_id, text)

    def _arguments(self, call: ToolCall) -> bytes | None:
        arguments = call.arguments_json.decode()
        return self._screen.text("earlier_output", arguments, self.findings).encode() or None

    def _shown(self, field: Field, text: str) -> str:
        """Screened before it is cut, since half a secret would not be recognised."""
        text = self._screen.text(field, text, self.findings)
        if self._longest_text is None or len(text) <= self._longest_text:
            return text
        return text[: self._longest_text] + " (cut short)"


def _without_unanswered_steers(events: list[Event]) -> list[Event]:
    """One of them may be what was refused."""
    last_step = max(at for at, event in enumerate(events) if event.HasField("model_responded"))
    later = (event for event in events[last_step:] if not event.HasField("steer_delivered"))
    return [*events[:last_step], *later]
