"""A release: everything that a project declares, without its code or its secrets.

This is a stored format. A new field needs a default.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec import Struct

from backstay.shared.budgets import Budget
from backstay.shared.limits import MAX_REQUEST_BYTES
from backstay.shared.runtimes.document_settings import DocumentSettings
from backstay.shared.runtimes.speech_settings import SpeechSettings
from backstay.shared.workflows.graph import Graph, Subagent

JsonSchema = dict[str, Any]

ADMIN_ROLE = "admin"
SYSTEM_MODULE = "system"
# The runtimes, each of which is a service that executes its own operations.
AGENT, DOCUMENT, SPEECH = "agent", "document", "speech"
REMOTE_ENGINE = "a2a"
# No worker of a team has these names.
LEAD, ALL_MEMBERS = "lead", "all"
SEARCH_KNOWLEDGE = "system.search_knowledge"
RUN_CODE = "system.run_code"
ACTIVATE_SKILL, READ_SKILL_FILE, RUN_SKILL_SCRIPT = SKILL_TOOLS = (
    "system.activate_skill",
    "system.read_skill_file",
    "system.run_skill_script",
)
# A feature, an entitlement or a scope. It has to fit in a URL's path.
LABEL = r"[A-Za-z0-9][A-Za-z0-9_.:@+-]{0,127}"
# A function that a page offers a model, or something that it does.
CLIENT_NAME = r"[A-Za-z0-9_-]{1,64}"


class Price(Struct, frozen=True, kw_only=True):
    """For one token, in the units of `backstay.shared.money`."""

    input: int
    cached: int
    output: int


class Deployment(Struct, frozen=True, kw_only=True):
    """One model on one OpenAI-compatible server."""

    name: str
    endpoint: str  # The base URL, without a trailing slash. Empty means not configured.
    model: str
    api_key_variable: str | None = None  # Only the agent server reads its value.
    api_key_required: bool = True  # If false, an unset or empty variable means no key.
    context_tokens: int = 128_000
    price: Price | None = None
    parameters: dict[str, Any] = {}  # Sent as they are, such as `temperature`.
    stream_options: bool = True
    opens_think: bool | None = None  # Whether its chat template writes `<think>`. None is unsaid.
    response_format: Literal["none", "json_object", "json_schema"] = "none"
    first_token_seconds: float = 120
    progress_seconds: float = 60
    total_seconds: float = 600
    max_concurrent_requests: int | None = None  # Over all agent servers. None is no limit.
    max_queued_runs: int = 100
    capabilities: tuple[str, ...] = ("tools",)  # What it can do beyond text, such as `vision`.
    allowed_hosts: tuple[str, ...] = ()  # The project's allowlist: exact names and CIDR blocks.
    ca_certificates: str | None = None  # A private authority, as PEM.
    relay: bool = False  # It passes requests on to others, so its own address proves nothing.


Action = Literal["allow", "redact", "reject"]


class FieldRules(Struct, frozen=True, cache_hash=True):
    """What is done about one kind of data, in each part of a model request."""

    instructions: Action
    prompt: Action
    tool_definitions: Action
    earlier_output: Action
    tool_results: Action


class DataPolicy(Struct, frozen=True, kw_only=True, cache_hash=True):
    secrets: FieldRules = FieldRules("redact", "redact", "redact", "redact", "redact")
    personal_data: FieldRules = FieldRules("allow", "allow", "allow", "allow", "allow")


class ApprovalRule(Struct, frozen=True, kw_only=True):
    roles: tuple[str, ...]
    timeout_seconds: float
    when: str | None = None  # CEL over the arguments. None is always.
    allow_self: bool = False


class Tool(Struct, frozen=True, kw_only=True):
    key: str
    kind: Literal["query", "command"]
    description: str
    parameters: JsonSchema
    permission: str  # Empty for a built-in tool, which its operation's permission covers.
    feature: str | None = None  # None is its module.
    entitlement: str | None = None
    scopes: tuple[str, ...] = ()
    idempotent: bool = True
    approval: ApprovalRule | None = None
    timeout_seconds: float | None = None  # None for a command, which nothing interrupts.
    network: tuple[str, ...] = ()  # The names and CIDR blocks that its HTTP client may reach.


class ClientTerms(Struct, frozen=True, kw_only=True):
    """Which pages may run an operation's loop themselves, and with which of their functions."""

    origins: tuple[str, ...]
    tools: tuple[str, ...] = ()
    session_seconds: int = 900


class Skill(Struct, frozen=True, kw_only=True):
    name: str
    version: str
    description: str
    tools: tuple[str, ...] = ()  # These two are what it requires.
    skills: tuple[str, ...] = ()
    instructions: str = ""
    files: dict[str, bytes] = {}
    skill_id: str = ""  # Only an uploaded one has it, and those are in no release.

    @property
    def key(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def scripts(self) -> list[str]:
        """The files that may be run."""
        return [] if self.skill_id else [path for path in self.files if path.startswith("scripts/")]

    def lacks(self, skills: Iterable["Skill"]) -> list[str]:
        """Those that it requires, and that are not among these."""
        there = {name for each in skills for name in (each.name, each.key)}
        return [each for each in self.skills if each not in there]


class Operation(Struct, frozen=True, kw_only=True):
    key: str
    permission: str
    feature: str | None = None  # None is its module.
    entitlement: str | None = None
    scopes: tuple[str, ...] = ()
    instructions: str
    route: str
    engine: str = "direct"
    runtime: str = AGENT  # The operations of the others are built in, and have no instructions.
    attended: bool = False  # Its runs last as long as a stream, which alone can start one.
    # When an external engine wants to write a file or run a command with a tool of its own.
    native_tools: Literal["ask", "allow", "deny"] = "ask"
    native_approval: ApprovalRule | None = None  # None is any admin, within an hour.
    workflow: Graph | None = None  # With it, `tools` has those of all nodes, and `route` may be "".
    is_direct_tool: bool = False  # Its workflow is one call of the tool that has its key.
    client: ClientTerms | None = None  # With it, only a client session makes runs of it.
    output_may_leave: bool = True  # Not if a workflow puts input in it that `send` holds back.
    tools: tuple[str, ...] = ()
    description: str = ""  # For callers, and for the models that have it as a subagent.
    subagents: tuple[str, ...] = ()  # The operations that its model may call like tools.
    team: dict[str, str] = {}  # The operations of the workers that it leads, by their names.
    is_worker: bool = False  # Set only for a run that does a team's task.
    delegated_tools: tuple[str, ...] | None = None  # All that its descendants may call.
    budget: Budget | None = None
    input: JsonSchema | None = None  # None is `{"message": string}`.
    send: tuple[str, ...] = ()  # JSON pointers: the parts of a custom input that may leave.
    output: JsonSchema | None = None  # None is `{"text": string}`.
    prompt: str | None = None  # None is the message, or the input that may leave as JSON.
    prepare: str | None = None  # The name of its hook.
    prepare_network: tuple[str, ...] = ()  # Where the HTTP client of its hook may go.
    prepare_timeout_seconds: float = 30
    recall: bool = False  # Its runs are shown the actor's memories that fit their message.
    max_images: int = 0  # Above 0, the input may have `images`.
    knowledge: tuple[str, ...] = ()  # The keys of the bases that it may search.
    skills: tuple[str, ...] = ()  # Their keys.
    uploaded_skills: tuple[str, ...] = ()  # Names, keys or `*`, among the caller's tenant's.
    retrieve: bool = True  # They are searched for the message, before the first request.
    max_passages: int = 5  # From one search of them.
    max_input_bytes: int = MAX_REQUEST_BYTES
    max_output_bytes: int | None = None  # None is whatever a model may answer.
    max_tool_rounds: int = 16
    timeout_seconds: float = 900
    context: tuple[str, ...] = ()  # The keys of its context sources.
    history: Literal["truncate", "summarize"] = "truncate"
    trust_history: bool = False  # Callers' earlier messages may go round its hook or prompt.
    on_rejection: Literal["fail", "continue"] = "fail"
    classification: Literal["public", "internal", "sensitive"] = "internal"
    data_policy: DataPolicy = DataPolicy()

    @property
    def delegates(self) -> tuple[str, ...]:
        """The operations that it may start."""
        nodes = self.workflow.all_nodes() if self.workflow else ()
        of_nodes = (node.operation for node in nodes if isinstance(node, Subagent))
        return (*self.subagents, *self.team.values(), *of_nodes)

    @property
    def is_in_team(self) -> bool:
        return self.is_worker or bool(self.team)

    @property
    def sent(self) -> tuple[str, ...]:
        """Pointers to what may leave, of a default input too."""
        return ("/message",) if self.input is None else self.send

    @property
    def needs_preparing(self) -> bool:
        asks = bool(self.prepare or self.uploaded_skills)
        return asks or self.prompt is not None or is_template(self.instructions)

    @property
    def has_skills(self) -> bool:
        return bool(self.skills or self.uploaded_skills)


class KnowledgeBase(Struct, frozen=True, kw_only=True):
    key: str
    description: str = ""
    permission: str
    manage_permission: str
    feature: str | None = None  # None is its module.
    entitlement: str | None = None
    scopes: tuple[str, ...] = ()
    classification: Literal["public", "internal", "sensitive"] = "internal"

    def serves(self, operation: Operation) -> bool:
        return self.classification != "sensitive" or operation.classification == "sensitive"


class ImportedSessions(Struct, frozen=True, kw_only=True):
    """A module's provider of its own past conversations."""

    key: str
    permission: str
    feature: str | None = None  # None is its module.
    entitlement: str | None = None
    scopes: tuple[str, ...] = ()
    network: tuple[str, ...] = ()
    timeout_seconds: float = 5


class Schedule(Struct, frozen=True, kw_only=True):
    name: str
    cron: str
    timezone: str = "UTC"
    operation: str
    actor: str
    tenant: str = "default"  # The actor's. Another tenant may be first to take that id.
    input: Any
    overlap: Literal["skip", "allow"] = "skip"  # While its last run has not ended.
    catch_up_seconds: float = 86_400  # How late it may still fire.


WEBHOOK_EVENTS = (
    *("run.completed", "run.failed", "run.cancelled"),
    *("approval.required", "question.asked", "tool.outcome-unknown"),
)


class Webhook(Struct, frozen=True, kw_only=True):
    name: str
    endpoint: str
    secret_variable: str  # Only the agent server reads its value.
    tenant: str = "default"
    events: tuple[str, ...] = WEBHOOK_EVENTS
    operations: tuple[str, ...] | None = None  # None is all.
    allowed_hosts: tuple[str, ...] = ()  # These two are as a deployment's.
    ca_certificates: str | None = None

    @property
    def host(self) -> str:
        return urlsplit(self.endpoint).hostname or ""

    def wants(self, event: str, operation: str) -> bool:
        return event in self.events and (self.operations is None or operation in self.operations)


Guarded = Operation | Tool | KnowledgeBase | ImportedSessions


def feature_of(declared: Guarded) -> str:
    return declared.feature or declared.key.partition(".")[0]


@lru_cache(maxsize=1024)
def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text or "{#" in text


class Release(Struct, frozen=True, kw_only=True):
    operations: dict[str, Operation] = {}
    tools: dict[str, Tool] = {}
    knowledge_bases: dict[str, KnowledgeBase] = {}
    skills: dict[str, Skill] = {}
    imported_sessions: dict[str, ImportedSessions] = {}
    context_sources: dict[str, Tool] = {}  # Guarded as queries are, but no model can call them.
    deployments: dict[str, Deployment] = {}
    remote_agents: dict[str, Deployment] = {}  # By operation key. They name no model.
    routes: dict[str, tuple[str, ...]] = {}  # Deployment names, in order of preference.
    roles: dict[str, tuple[str, ...]] = {}  # Permission patterns, in which `*` matches anything.
    schedules: dict[str, Schedule] = {}
    webhooks: dict[str, Webhook] = {}
    documents: DocumentSettings = DocumentSettings()
    speech: SpeechSettings = SpeechSettings()

    def deployments_of(self, route: str) -> list[Deployment]:
        """Empty for a route that it lacks, such as that of a workflow."""
        return [self.deployments[name] for name in self.routes.get(route, ())]

    @property
    def agent_operations(self) -> dict[str, Operation]:
        """Those that the project declares, without the built-in ones of the other runtimes."""
        return {key: each for key, each in self.operations.items() if each.runtime == AGENT}
