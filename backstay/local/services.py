"""How each service is started, and what it is told."""

import sys
from collections.abc import Collection, Mapping
from enum import StrEnum
from importlib.util import find_spec

from backstay.local import LocalError
from backstay.shared.secret_names import (
    ADMIN_TOKEN,
    ARTIFACTS_KEYS,
    DATABASE_URL,
    DIRECT_DATABASE_URL,
    EMBEDDING_API_KEY,
    ENCRYPTION_KEY,
    PREVIOUS_ENCRYPTION_KEY,
    SECRET_VARIABLES,
    SERVICE_TOKEN,
    TEMPORAL_API_KEY,
)


class Service(StrEnum):
    GATEWAY = "gateway"
    AGENT_SERVER = "agent-server"
    TOOL_HOST = "tool-host"
    MEMORY_SERVICE = "memory-service"
    SESSION_STORE = "session-store"
    DOCUMENT_SERVICE = "document-service"
    SPEECH_SERVICE = "speech-service"

    @property
    def command(self) -> list[str]:
        # -P: a file in the working directory must not stand in for a library.
        return [sys.executable, "-P", "-m", self.replace("-", "_")]

    @property
    def address_variable(self) -> str:
        return f"BACKSTAY_{self.name}_ADDRESS"


# The extra that each optional service needs, and a library that comes with it.
EXTRAS = {
    Service.DOCUMENT_SERVICE: ("documents", "rapidocr"),
    Service.SPEECH_SERVICE: ("speech", "ctranslate2"),
}
ESSENTIAL = tuple(service for service in Service if service not in EXTRAS)
RUNTIMES_VARIABLE = "BACKSTAY_RUNTIMES"


def chosen_runtimes(environ: Mapping[str, str]) -> list[Service]:
    """The optional services of a local mesh: those named, or else those that are installed."""
    if not (named := environ.get(RUNTIMES_VARIABLE)):
        return [service for service, (_, library) in EXTRAS.items() if find_spec(library)]
    names = set(named.replace(" ", "").split(",")) - {"none"}
    chosen = [service for service, (extra, _) in EXTRAS.items() if extra in names]
    if len(chosen) < len(names):
        raise LocalError(f"{RUNTIMES_VARIABLE} takes documents and speech, with a comma, or none.")
    return chosen


_OF_ANY_STORE = (DATABASE_URL, ENCRYPTION_KEY, PREVIOUS_ENCRYPTION_KEY)
_STORAGE_SECRETS = {
    Service.SESSION_STORE: (*_OF_ANY_STORE, DIRECT_DATABASE_URL, ADMIN_TOKEN, *ARTIFACTS_KEYS),
    Service.MEMORY_SERVICE: (*_OF_ANY_STORE, EMBEDDING_API_KEY),
}


def environment_for(
    service: Service,
    everything: Mapping[str, str],
    provider_keys: Collection[str],
    model_keys: Collection[str] = (),
) -> dict[str, str]:
    """A service gets only the secrets that it uses. `model_keys` are the deployments' alone."""
    needed = {SERVICE_TOKEN, *_STORAGE_SECRETS.get(service, ())}
    if service is Service.AGENT_SERVER:
        needed.update(provider_keys, [TEMPORAL_API_KEY])
    elif service in EXTRAS:
        needed.update(model_keys)
    withheld = {*SECRET_VARIABLES, *provider_keys} - needed
    return {name: value for name, value in everything.items() if name not in withheld}
