"""`Module`: a named group of tools and operations."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Unpack, overload

from backstay.sdk.declarations import (
    Declared,
    DeclaredModule,
    DeclaredTool,
    Origin,
    collected,
)
from backstay.sdk.imported import SessionProvider
from backstay.sdk.tools import Access, Approval

if TYPE_CHECKING:
    from pydantic import BaseModel

F = TypeVar("F", bound=Callable[..., Any])


class Module:
    """A group of tools and operations, whose keys are `<module>.<name>`.

    The decorators return the function unchanged, so it can be called and tested as usual.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.declared = DeclaredModule(Origin.of_caller(), name)
        if (modules := collected.get()) is not None:
            modules.append(self.declared)

    def __repr__(self) -> str:
        return f"Module({self.name!r})"

    @overload
    def query(
        self,
        function: F,
        /,
        *,
        permission: str | None = None,
        timeout_seconds: float = 60,
        **access: Unpack[Access],
    ) -> F: ...

    @overload
    def query(
        self,
        /,
        *,
        permission: str | None = None,
        timeout_seconds: float = 60,
        **access: Unpack[Access],
    ) -> Callable[[F], F]: ...

    def query(
        self,
        function: F | None = None,
        /,
        *,
        permission: str | None = None,
        timeout_seconds: float = 60,
        **access: Unpack[Access],
    ) -> F | Callable[[F], F]:
        """Declare a tool that changes nothing, and so may be interrupted or run again.

        Args:
            permission: What the caller must hold. The default is the tool's key.
            access: `feature`, `entitlement`, `scopes` and `network`. See `Access`.
            timeout_seconds: How long a call may take.
        """
        fields = {"permission": permission, "timeout_seconds": timeout_seconds}
        return self._tool(Origin.of_caller(), "query", function, {**fields, **access})

    @overload
    def command(
        self,
        function: F,
        /,
        *,
        idempotent: bool = False,
        approval: Approval | None = None,
        permission: str | None = None,
        **access: Unpack[Access],
    ) -> F: ...

    @overload
    def command(
        self,
        /,
        *,
        idempotent: bool = False,
        approval: Approval | None = None,
        permission: str | None = None,
        **access: Unpack[Access],
    ) -> Callable[[F], F]: ...

    def command(
        self,
        function: F | None = None,
        /,
        *,
        idempotent: bool = False,
        approval: Approval | None = None,
        permission: str | None = None,
        **access: Unpack[Access],
    ) -> F | Callable[[F], F]:
        """Declare a tool with a side effect. Once it has started, nothing interrupts it.

        Args:
            idempotent: Whether a second call with the same `ToolContext.idempotency_key` is
                harmless. If so, a call lost in a crash runs again; if not, a person decides.
            approval: Who must approve each call before it runs.
            permission: What the caller must hold. The default is the tool's key.
            access: `feature`, `entitlement`, `scopes` and `network`. See `Access`.
        """
        fields = {"idempotent": idempotent, "approval": approval, "permission": permission}
        return self._tool(Origin.of_caller(), "command", function, {**fields, **access})

    @overload
    def context_source(self, function: F, /) -> F: ...

    @overload
    def context_source(
        self,
        /,
        *,
        permission: str | None = None,
        timeout_seconds: float = 30,
        **access: Unpack[Access],
    ) -> Callable[[F], F]: ...

    def context_source(
        self,
        function: F | None = None,
        /,
        *,
        permission: str | None = None,
        timeout_seconds: float = 30,
        **access: Unpack[Access],
    ) -> F | Callable[[F], F]:
        """Declare a function of `(input)` or `(input, context)` that returns `ContextItem`s.

        It runs before the first request of each operation that lists it in `context`, unless it is
        out of the caller's reach. The options are those of `query`.
        """
        origin = Origin.of_caller()
        fields = {"permission": permission, "timeout_seconds": timeout_seconds, **access}

        def declare(function: F) -> F:
            self.declared.context_sources.append(DeclaredTool(origin, "query", function, fields))
            return function

        return declare if function is None else declare(function)

    def adapter(self, function: F, /) -> F:
        """Declare the function of `(ObjectRef, Reader)` that vouches for the module's objects.

        It is asked at each read of a memory that rests on one. It returns True, or what the object
        says now, and anything else leaves the memory out.
        """
        self.declared.adapters.append((function, Origin.of_caller()))
        return function

    def operation(
        self,
        name: str,
        *,
        instructions: str = "",
        route: str | None = None,
        workflow: Mapping[str, Any] | None = None,
        engine: str | None = None,
        native_tools: Literal["ask", "allow", "deny"] = "ask",
        native_approval: Approval | None = None,
        tools: Sequence[Callable[..., Any] | str] = (),
        description: str = "",
        subagents: Sequence[str] = (),
        team: Mapping[str, str] | None = None,
        delegated_tools: Sequence[Callable[..., Any] | str] | None = None,
        budget: Mapping[str, float] | None = None,
        client: Mapping[str, Any] | None = None,
        input: type[BaseModel] | Mapping[str, Any] | None = None,  # noqa: A002
        send: Sequence[str] | None = None,
        output: type[BaseModel] | Mapping[str, Any] | None = None,
        permission: str | None = None,
        feature: str | None = None,
        entitlement: str | None = None,
        scopes: Sequence[str] = (),
        prompt: str | None = None,
        prepare: Callable[..., Any] | None = None,
        prepare_network: Sequence[str] = (),
        prepare_timeout_seconds: float = 30,
        recall: bool = False,
        max_images: int | None = None,
        knowledge: Sequence[str] = (),
        retrieve: bool = True,
        max_passages: int = 5,
        skills: Sequence[str] = (),
        uploaded_skills: Sequence[str] = (),
        max_input_bytes: int | None = None,
        max_output_bytes: int | None = None,
        context: Sequence[Callable[..., Any] | str] = (),
        history: Literal["truncate", "summarize"] = "truncate",
        max_tool_rounds: int = 16,
        timeout_seconds: float = 900,
        trust_history: bool = False,
        on_rejection: Literal["fail", "continue"] = "fail",
        classification: Literal["public", "internal", "sensitive"] = "internal",
        data_policy: Mapping[str, str | Mapping[str, str]] | None = None,
    ) -> None:
        """Declare something that callers can run.

        Args:
            instructions: The system prompt, which may be a Jinja2 template.
            route: One of the `routes` in `backstay.yaml`. A workflow's nodes may name their own.
            workflow: A graph or a pattern, as YAML would give it. See `docs/workflows.md`.
            engine: An agent whose loop takes the place of Backstay's. See `docs/engines.md`.
            native_tools: What it is told when it wants to write a file or run a command itself.
            native_approval: Who is asked then. The default is any admin.
            tools: What the model may call: declared functions, or keys such as "shop.refund".
            description: What it does, for the models of operations that delegate to it.
            subagents: The keys of operations that the model may call like tools.
            team: Makes it the lead of these workers: the keys of their operations, by their names.
            delegated_tools: The only tools that its descendants may call.
            budget: The most that a run and its descendants may use, such as {"tokens": 50000}.
            client: Makes it a client operation, whose loop runs in a web page: its `origins`, and
                optionally `tools` and `session_seconds`. See `docs/client-agents.md`.
            input: A pydantic model or a JSON Schema. The default is `{"message": string}`.
            send: JSON pointers to the parts of a custom input that may leave for the provider,
                such as "/question". The pointer "" is the whole input.
            output: A pydantic model or a JSON Schema. The default is `{"text": string}`.
            permission: What the caller must hold. The default is the operation's key.
            feature: The flag that switches it off. The default is the module's name.
            entitlement: What the caller's tenant must be licensed for.
            scopes: The data scopes that the caller must hold, all of them.
            prompt: A template for the user's message, over the `input` that `send` allows.
            prepare: A function of `(input)` or `(input, context)` that returns `Prepared`.
            prepare_network: The hosts that its `context.http` may reach.
            prepare_timeout_seconds: How long the hook may take.
            recall: Whether each run is shown the actor's memories that fit its message.
            max_images: Lets the input have `images`: up to this many `{"artifactId": ...}`.
            knowledge: The keys of the knowledge bases that it may search.
            retrieve: Whether they are searched for the message before the first request. With
                "system.search_knowledge" among the `tools`, the model can search them itself.
            max_passages: How many passages one search of them gives.
            skills: What the model may activate: names such as "refunds" or "refunds@1.2.0".
            uploaded_skills: The same, among those that the caller's tenant has uploaded, or "*".
            max_input_bytes: The most that the input's JSON may take, without its spacing.
            max_output_bytes: The most that one answer of the model may take.
            context: Its context sources: declared functions, or keys.
            history: Whether turns that no longer fit the window are dropped, or summarized.
            max_tool_rounds: How many times in one run the model may ask for tools.
            timeout_seconds: How long a run may take, not counting its waits for people.
            trust_history: Take callers' earlier messages, which pass no hook, prompt or `send`.
            on_rejection: Whether a rejected approval fails the run, or the model is told of it.
            classification: A sensitive operation is sent only to loopback and private addresses.
            data_policy: Whether to allow, redact or reject `secrets` and `personal_data`, such as
                {"personal_data": "redact"}. The default is to redact secrets.
        """
        fields = {
            "instructions": instructions,
            "description": description,
            "subagents": subagents,
            "team": None if team is None else dict(team),
            "delegated_tools": delegated_tools,
            "budget": None if budget is None else dict(budget),
            "client": None if client is None else dict(client),
            "route": route,
            "workflow": workflow,
            "engine": engine,
            "native_tools": native_tools,
            "native_approval": native_approval,
            "tools": tools,
            "input": input,
            "send": send,
            "output": output,
            "permission": permission,
            "feature": feature,
            "entitlement": entitlement,
            "scopes": scopes,
            "prompt": prompt,
            "prepare": prepare,
            "prepare_network": prepare_network,
            "prepare_timeout_seconds": prepare_timeout_seconds,
            "recall": recall,
            "max_images": max_images,
            "knowledge": knowledge,
            "retrieve": retrieve,
            "max_passages": max_passages,
            "skills": skills,
            "uploaded_skills": uploaded_skills,
            "max_input_bytes": max_input_bytes,
            "max_output_bytes": max_output_bytes,
            "context": context,
            "history": history,
            "max_tool_rounds": max_tool_rounds,
            "timeout_seconds": timeout_seconds,
            "trust_history": trust_history,
            "on_rejection": on_rejection,
            "classification": classification,
            "data_policy": data_policy,
        }
        self.declared.operations.append(Declared(Origin.of_caller(), name, fields))

    def node_type(self, name: str, *, tool: Callable[..., Any] | str) -> None:
        """Let workflows write `type: <module>.<name>`, with the tool's arguments as its fields."""
        self.declared.node_types.append(Declared(Origin.of_caller(), name, {"tool": tool}))

    def knowledge_base(
        self,
        name: str,
        *,
        description: str = "",
        permission: str | None = None,
        manage_permission: str | None = None,
        feature: str | None = None,
        entitlement: str | None = None,
        scopes: Sequence[str] = (),
        classification: Literal["public", "internal", "sensitive"] = "internal",
    ) -> str:
        """Declare a set of documents, of which each tenant has its own. It returns the key.

        Args:
            permission: What a reader must hold. The default is `<key>.read`.
            manage_permission: What it takes to change documents. The default is `<key>.manage`.
            feature: The flag that switches it off. The default is the module's name.
            entitlement: What the caller's tenant must be licensed for.
            scopes: The data scopes that readers and managers must hold, all of them.
            classification: A sensitive base serves only sensitive operations.
        """
        fields = {
            "description": description,
            "permission": permission,
            "manage_permission": manage_permission,
            "feature": feature,
            "entitlement": entitlement,
            "scopes": scopes,
            "classification": classification,
        }
        self.declared.knowledge_bases.append(Declared(Origin.of_caller(), name, fields))
        return f"{self.name}.{name}"

    def imported_sessions(
        self,
        name: str,
        provider: SessionProvider,
        *,
        permission: str | None = None,
        timeout_seconds: float = 5,
        **access: Unpack[Access],
    ) -> None:
        """Show the module's own past conversations as read-only sessions.

        Args:
            permission: What the caller must hold. The default is `<module>.<name>`.
            timeout_seconds: How long one call of the provider may take.
            access: `feature`, `entitlement`, `scopes` and `network`. See `Access`.
        """
        given = {"provider": provider, "permission": permission, "timeout_seconds": timeout_seconds}
        self.declared.imported_sessions.append(Declared(Origin.of_caller(), name, given | access))

    def _tool(
        self,
        origin: Origin,
        kind: Literal["query", "command"],
        function: F | None,
        fields: dict[str, Any],
    ) -> F | Callable[[F], F]:
        def declare(function: F) -> F:
            if not callable(function):
                raise TypeError(f"{kind}() takes a function, and its options by keyword")
            self.declared.tools.append(DeclaredTool(origin, kind, function, fields))
            return function

        return declare if function is None else declare(function)
