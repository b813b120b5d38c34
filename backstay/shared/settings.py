"""What each service reads from the environment. `docs/settings.md` lists them all.

They are dataclasses that msgspec converts. Pydantic would add 9 MB to every process.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, Field, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, dataclass_transform

import msgspec
from msgspec import Meta

from backstay.shared.limits import MAX_CODE_SECONDS, MIB
from backstay.shared.setting_types import (
    Days,
    Hosts,
    KeysUrl,
    LongSecret,
    Origins,
    PositiveFloat,
    PositiveInt,
    Secret,
)

PREFIX = "BACKSTAY_"


@dataclass_transform(kw_only_default=True)
class Settings:
    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)


class TlsSettings(Settings):
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    tls_ca: Path | None = None


class ServiceSettings(TlsSettings):
    listen: str
    monitor_listen: str | None = None
    service_token: LongSecret
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    drain_seconds: PositiveFloat = 20


class StoreClientSettings(ServiceSettings):
    session_store_address: str


class StreamingSettings(StoreClientSettings):
    stream_heartbeat_seconds: PositiveFloat = 10


class StorageSettings(Settings):
    database_url: Secret
    encryption_key: LongSecret
    previous_encryption_key: LongSecret | None = None


class GatewaySettings(StreamingSettings):
    agent_server_address: str
    memory_service_address: str
    document_service_address: str | None = None
    speech_service_address: str | None = None
    cors_origins: Origins | None = None


class TemporalSettings(Settings):
    temporal_address: Annotated[str, Meta(pattern=r"^[\w.:\[\]-]+:\d+\Z")] | None = None
    temporal_namespace: str = "default"
    temporal_task_queue: Annotated[str, Meta(max_length=200)] = "backstay"
    temporal_tls: bool = False
    temporal_ca: Path | None = None
    temporal_certificate: Path | None = None
    temporal_key: Path | None = None
    temporal_api_key: Secret | None = None


class SandboxSettings(Settings):
    bubblewrap: str | None = None
    fetch_bubblewrap: bool = False


class CodeSettings(SandboxSettings):
    code_seconds: Annotated[float, Meta(gt=0, le=MAX_CODE_SECONDS)] = 60
    code_memory_bytes: Annotated[int, Meta(ge=32 * MIB)] = 512 * MIB
    code_workspace_bytes: Annotated[int, Meta(ge=MIB)] = 64 * MIB
    max_running_code: PositiveInt = 4


class AgentServerSettings(StreamingSettings, TemporalSettings, SandboxSettings):
    tool_host_address: str
    memory_service_address: str
    max_active_runs: PositiveInt = 1000
    tick_schedules: bool = True
    engine_path: str | None = None
    max_engine_processes: PositiveInt = 16
    engine_idle_seconds: PositiveFloat = 300
    engine_stall_seconds: PositiveFloat = 300
    max_artifact_bytes: PositiveInt = 256 * MIB


class RuntimeSettings(StreamingSettings):
    max_artifact_bytes: PositiveInt = 256 * MIB
    model_workers: PositiveInt | None = None  # One for each core.
    model_worker_bytes: PositiveInt = 4096 * MIB

    @property
    def most_runs(self) -> int:
        raise NotImplementedError


class DocumentServiceSettings(RuntimeSettings):
    max_document_runs: PositiveInt = 8

    @property
    def most_runs(self) -> int:
        return self.max_document_runs


class SpeechServiceSettings(RuntimeSettings):
    agent_server_address: str | None = None  # For live conversations.
    max_speech_runs: PositiveInt = 64

    @property
    def most_runs(self) -> int:
        return self.max_speech_runs


class ToolHostSettings(StoreClientSettings, CodeSettings):
    memory_service_address: str
    project: Path
    reload_seconds: Annotated[float, Meta(ge=0, le=86_400)] = 1
    unwatched: Path | None = None
    rollout: Annotated[str, Meta(max_length=200)] = ""
    shared_project: bool = False


class SearchSettings(Settings):
    embeddings: bool = True
    embedding_dir: Path | None = None
    embedding_awaited: bool = False
    embedding_url: Annotated[str, Meta(pattern=r"^https?://[^\s@]+\Z")] | None = None
    embedding_model: str | None = None
    embedding_api_key: Secret | None = None
    embedding_allowed_hosts: Hosts | None = None
    embedding_personal_data: Literal["allow", "redact"] = "allow"
    embedding_query_prefix: str = ""
    embedding_entry_prefix: str = ""
    embedding_min_similarity: Annotated[float, Meta(ge=-1, le=1)] = 0.15
    rerank_dir: Path | None = None


class MemoryServiceSettings(StoreClientSettings, StorageSettings, SearchSettings):
    tool_host_address: str
    document_service_address: str | None = None  # With it, scans are queued for that service.
    memory_bytes_per_actor: PositiveInt = 256 * MIB


class SessionStoreSettings(ServiceSettings, StorageSettings):
    admin_token: LongSecret
    grant_seconds: Annotated[float, Meta(ge=1, le=300)] = 30
    oidc_issuer: str | None = None
    oidc_audience: str | None = None
    oidc_jwks_url: KeysUrl | None = None
    oidc_ca: Path | None = None
    oidc_refetch_seconds: Annotated[float, Meta(gt=0, le=300)] = 10
    direct_database_url: Secret | None = None
    max_queued_runs: Annotated[int, Meta(ge=0)] = 1000
    artifact_bytes_per_actor: PositiveInt = 10 * 1024 * MIB
    artifacts_dir: Path | None = None
    artifacts_bucket: str | None = None
    artifacts_endpoint: Annotated[str, Meta(pattern=r"^https?://[\w.:/\[\]-]+\Z")] | None = None
    artifacts_region: Annotated[str, Meta(pattern=r"^[\w-]+\Z")] = "us-east-1"
    artifacts_access_key_id: Secret | None = None
    artifacts_secret_access_key: Secret | None = None
    keep_deltas_days: Days = 7
    keep_runs_days: Days = 90


SETTINGS_BY_SERVICE: dict[str, type[ServiceSettings]] = {
    "gateway": GatewaySettings,
    "agent-server": AgentServerSettings,
    "tool-host": ToolHostSettings,
    "memory-service": MemoryServiceSettings,
    "session-store": SessionStoreSettings,
    "document-service": DocumentServiceSettings,
    "speech-service": SpeechServiceSettings,
}


def variable_of(setting: str) -> str:
    return "DATABASE_URL" if setting.lower() == "database_url" else PREFIX + setting.upper()


class CannotStart(Exception):
    """The operator has something to mend, which the message names."""


SettingsT = TypeVar("SettingsT", bound=Settings)


def read_settings(kind: type[SettingsT], environ: Mapping[str, str] | None = None) -> SettingsT:
    given = os.environ if environ is None else environ
    return kind(**values_of(fields(kind), given))  # type: ignore[arg-type]


def values_of(settings: Iterable[Field[Any]], environ: Mapping[str, str]) -> dict[str, Any]:
    """Those that are given. An empty variable counts as unset."""
    values, problems = {}, []
    for setting in settings:
        variable = variable_of(setting.name)
        if text := environ.get(variable):
            try:
                values[setting.name] = msgspec.convert(
                    text, setting.type, strict=False, dec_hook=lambda kind, text: kind(text)
                )
            except msgspec.ValidationError as error:
                problems.append(f"{variable} is invalid: {_in_words(error, setting)}.")
        elif setting.default is MISSING:
            problems.append(f"{variable} is not set.")
    if problems:
        raise CannotStart(" ".join(problems))
    return values


def _in_words(error: msgspec.ValidationError, setting: Field[Any]) -> str:
    match msgspec.inspect.type_info(setting.type):
        case msgspec.inspect.LiteralType(values=choices):
            return f"choose one of {', '.join(map(str, choices))}"
        case msgspec.inspect.BoolType():
            return "write true or false"
    return str(error).removesuffix(", got `str`")
