"""A data policy, ready to be applied."""

import json
import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, Self

import msgspec
import re2
from cachetools import LRUCache, cached
from msgspec.structs import astuple, replace

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import RunStarted
from backstay.shared.limits import MIB
from backstay.shared.release import DataPolicy, FieldRules, JsonSchema, Operation, Release, Tool
from backstay.shared.screening.detectors import PERSONAL_DATA, SECRETS, Detector
from backstay.shared.screening.redaction import Redactor
from backstay.shared.secret_names import SECRET_VARIABLES

Field = Literal["instructions", "prompt", "tool_definitions", "earlier_output", "tool_results"]

_STRICTNESS = ("allow", "redact", "reject").index
_USUAL = DataPolicy()
# Local servers take any key, and a short one such as `ollama` is also a word.
_SHORTEST_HELD_SECRET = 12


@dataclass(slots=True)
class Findings:
    redactions: int = 0
    refusal: str = ""

    def add(self, other: Self) -> None:
        self.redactions += other.redactions
        self.refusal = self.refusal or other.refusal

    def raise_if_refused(self) -> None:
        if self.refusal:
            raise BackstayError(Code.EGRESS_REFUSED, self.refusal)


class Screen(msgspec.Struct, frozen=True, cache_hash=True):
    """Equal screens give equal text. What a policy rejects is replaced too, and noted."""

    policy: DataPolicy = _USUAL
    sensitive: bool = False
    key_variables: frozenset[str | None] = frozenset()

    @classmethod
    def of(cls, release: Release, operation: Operation) -> Self:
        variables = frozenset(each.api_key_variable for each in release.deployments.values())
        if release.remote_agents:
            variables |= {each.api_key_variable for each in release.remote_agents.values()}
        if release.webhooks:
            variables |= {each.secret_variable for each in release.webhooks.values()}
        return cls(operation.data_policy, operation.classification == "sensitive", variables)

    def stricter(self, other: "Screen") -> "Screen":
        if other == self:
            return self
        return Screen(
            _stricter(self.policy, other.policy),
            self.sensitive or other.sensitive,
            self.key_variables | other.key_variables,
        )

    def tightened(self, current: Release, operation_keys: Iterable[str]) -> "Screen":
        """By what these operations now have. If one is gone, the guard refuses the run."""
        screen = self
        for key in operation_keys:
            if operation := current.operations.get(key):
                screen = screen.stricter(Screen.of(current, operation))
        return screen

    def quoting(self, field: Field, quoted: Collection[Field]) -> "Screen":
        """For a field that holds text of others: it takes the strictest of their rules."""

        def covering(rules: FieldRules) -> FieldRules:
            actions = (getattr(rules, each) for each in (field, *quoted))
            return replace(rules, **{field: max(actions, key=_STRICTNESS)})

        policy = self.policy
        policy = DataPolicy(
            secrets=covering(policy.secrets), personal_data=covering(policy.personal_data)
        )
        return self if policy == self.policy else replace(self, policy=policy)

    def pin(self, started: RunStarted) -> None:
        """Binds a run's turn to this policy, whichever operation shows it later."""
        started.sensitive = self.sensitive
        if self.policy != _USUAL:
            started.data_policy_json = msgspec.json.encode(self.policy)

    def for_turn(self, started: RunStarted) -> "Screen":
        policy = with_pinned(self.policy, started.data_policy_json)
        return self if policy == self.policy else replace(self, policy=policy)

    def text(self, field: Field, text: str, findings: Findings) -> str:
        found: list[Detector] = []
        text = _redactor(self, field).redact(text, found)
        findings.redactions += len(found)
        for detector in found:
            kind = "personal_data" if detector in PERSONAL_DATA else "secrets"
            if not findings.refusal and getattr(getattr(self.policy, kind), field) == "reject":
                findings.refusal = (
                    f"The data policy rejects {kind} in {field}, and found: {detector.name}."
                )
        return text

    def repeated(self, field: Field, text: str, findings: Findings) -> str:
        """For what every request says again."""
        text, found = _remembered(self, field, text)
        findings.add(found)
        return text

    def schema(self, field: Field, schema: JsonSchema, findings: Findings) -> JsonSchema:
        text = msgspec.json.encode(schema).decode()
        screened = self.repeated(field, text, findings)
        return schema if screened == text else dict[str, Any](json.loads(screened))

    def tool(self, tool: Tool, findings: Findings) -> Tool:
        return replace(
            tool,
            description=self.repeated("tool_definitions", tool.description, findings),
            parameters=self.schema("tool_definitions", tool.parameters, findings),
        )


USUAL_SCREEN = Screen()


@cached(LRUCache(8 * MIB, lambda result: len(result[0]) + 512))
def _remembered(screen: Screen, field: Field, text: str) -> tuple[str, Findings]:
    findings = Findings()
    return screen.text(field, text, findings), findings


@lru_cache(maxsize=1024)
def _redactor(screen: Screen, field: Field) -> Redactor:
    secrets, personal_data = (getattr(rules, field) != "allow" for rules in astuple(screen.policy))
    return _redactor_of(screen.key_variables, secrets, personal_data)


@lru_cache(maxsize=64)
def _redactor_of(
    key_variables: frozenset[str | None], secrets: bool, personal_data: bool
) -> Redactor:
    """The secrets that this process holds never leave, whatever the policy allows."""
    held = _held_secrets(key_variables)
    return Redactor(
        [*held, *(SECRETS if secrets else ()), *(PERSONAL_DATA if personal_data else ())]
    )


def _held_secrets(key_variables: frozenset[str | None]) -> list[Detector]:
    names = filter(None, (*SECRET_VARIABLES, *key_variables))
    values = {os.environ.get(name, "").strip() for name in names}
    values |= {each for value in values for each in value.split()}  # A webhook may have two.
    spellings = {
        spelling
        for value in values
        if len(value) >= _SHORTEST_HELD_SECRET
        for spelling in (value, json.dumps(value)[1:-1])
    }
    # The longest first, since one may hold another.
    ordered = sorted(spellings, key=lambda spelling: (-len(spelling), spelling))
    pattern = re.compile(f"(?P<value>{'|'.join(map(re.escape, ordered))})")
    return [Detector("held-secret", "|".join(map(re2.escape, ordered)), pattern)] if ordered else []


@lru_cache(maxsize=256)
def with_pinned(policy: DataPolicy, pinned_json: bytes) -> DataPolicy:
    return _stricter(policy, msgspec.json.decode(pinned_json or b"{}", type=DataPolicy))


def _stricter(one: DataPolicy, other: DataPolicy) -> DataPolicy:
    def merged(rules: FieldRules, others: FieldRules) -> FieldRules:
        pairs = zip(astuple(rules), astuple(others), strict=True)
        return FieldRules(*(max(pair, key=_STRICTNESS) for pair in pairs))

    return DataPolicy(
        secrets=merged(one.secrets, other.secrets),
        personal_data=merged(one.personal_data, other.personal_data),
    )
