"""The providers with which modules show their own past conversations."""

from typing import Any

from backstay.sdk import SessionProvider
from backstay.shared.limits import MAX_PROVIDER_SECONDS
from backstay.shared.project import egress, fields
from backstay.shared.project.modules import FoundModule
from backstay.shared.project.problems import Place
from backstay.shared.project.prompts import takes
from backstay.shared.release import ImportedSessions


def read_session_providers(
    modules: list[FoundModule],
) -> tuple[dict[str, ImportedSessions], dict[str, SessionProvider]]:
    """The declarations and the code, both by key."""
    declared, providers = {}, {}
    taken: dict[str, Place] = {}
    checks: dict[str, fields.Check[Any]] = {
        "provider": _provider,
        "permission": fields.word,
        **fields.ACCESS,
        "network": egress.allowlist,
        "timeout_seconds": _timeout,
    }
    for module in modules:
        for name, given, place in module.imported_sessions:
            key = f"{module.name}.{name}"
            fields.plain_name(name, place.beside().called(f"The name `{name}`"))
            place.claim("provider of imported sessions", key, taken)
            found = fields.read_fields(given, place, checks, ["provider"])
            found.setdefault("permission", key)
            providers[key] = found.pop("provider", None)
            declared[key] = ImportedSessions(key=key, **found)
    return declared, providers


def _provider(value: Any, place: Place) -> Any:
    if takes(getattr(value, "list", None), 3) and takes(getattr(value, "get", None), 2):
        return value
    place.report(
        "`provider` is not a provider of sessions. Give an object with the methods "
        "`list(context, cursor, limit)` and `get(context, session_id)`."
    )
    return None


def _timeout(value: Any, place: Place) -> float | None:
    seconds = fields.seconds(value, place)
    if seconds and seconds > MAX_PROVIDER_SECONDS:
        place.report(f"A caller waits for it, so write at most {MAX_PROVIDER_SECONDS} seconds.")
    return seconds
