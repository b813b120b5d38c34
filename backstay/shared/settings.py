"""What each service reads from the environment. `docs/settings.md` lists them all."""

import re
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import (
    AfterValidator,
    Field,
    HttpUrl,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, SettingsConfigDict

from backstay.shared.limits import MAX_CODE_SECONDS, MIB

PREFIX = "BACKSTAY_"


def _fit_for_a_header(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]{32,}", secret.get_secret_value()):
        raise PydanticCustomError(
            "secret", "it needs at least 32 ASCII characters, and no space or line break"
        )
    return secret


Secret = Annotated[SecretStr, AfterValidator(_fit_for_a_header)]
Days = Annotated[float, Field(gt=0, le=10_000)]


def _origins(text: str) -> str:
    for origin in text.split(","):
        if not re.fullmatch(r"https?://([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d+)?", origin.strip()):
            raise PydanticCustomError(
                "origin", "list origins such as https://app.example.com, with no path and no *"
            )
    return text


def _hosts(text: str) -> str:
    hosts = text.lower().replace(" ", "")
    for host in hosts.split(","):
        if "/" in host:
            ip_network(host)
        elif not re.fullmatch(r"[a-z0-9.-]+", host):
            raise PydanticCustomError("host", "list exact names and CIDR blocks, with no port or *")
    return hosts


def _https_unless_loopback(url: HttpUrl) -> HttpUrl:
    if url.scheme != "https" and url.host not in ("localhost", "127.0.0.1", "[::1]"):
        raise PydanticCustomError(
            "https", "use https, since whoever can alter the keys can be anyone"
        )
    return url


class TlsSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, frozen=True)

    tls_certificate: Path | None = None
    tls_key: Path | None = None
    tls_ca: Path | None = None


class ServiceSettings(TlsSettings):
    listen: str
    monitor_listen: str | None = None
    service_token: Secret
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    drain_seconds: PositiveFloat = 20


class StoreClientSettings(ServiceSettings):
    session_store_address: str


class StreamingSettings(StoreClientSettings):
    stream_heartbeat_seconds: PositiveFloat = 10


class StorageSettings(BaseSettings):
    model_config = ServiceSettings.model_config

    database_url: SecretStr = Field(validation_alias="DATABASE_URL")
    encryption_key: Secret
    previous_encryption_key: Secret | None = None


class GatewaySettings(StreamingSettings):
    agent_server_address: str
    memory_service_address: str
    document_service_address: str | None = None
    speech_service_address: str | None = None
    cors_origins: Annotated[str, AfterValidator(_origins)] | None = None


class TemporalSettings(BaseSettings):
    model_config = ServiceSettings.model_config

    temporal_address: Annotated[str, Field(pattern=r"^[\w.:\[\]-]+:\d+$")] | None = None
    temporal_namespace: str = "default"
    temporal_task_queue: Annotated[str, Field(max_length=200)] = "backstay"
    temporal_tls: bool = False
    temporal_ca: Path | None = None
    temporal_certificate: Path | None = None
    temporal_key: Path | None = None
    temporal_api_key: SecretStr | None = None


class SandboxSettings(BaseSettings):
    model_config = ServiceSettings.model_config

    bubblewrap: str | None = None
    fetch_bubblewrap: bool = False


class CodeSettings(SandboxSettings):
    code_seconds: Annotated[float, Field(gt=0, le=MAX_CODE_SECONDS)] = 60
    code_memory_bytes: Annotated[int, Field(ge=32 * MIB)] = 512 * MIB
    code_workspace_bytes: Annotated[int, Field(ge=MIB)] = 64 * MIB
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
    reload_seconds: Annotated[float, Field(ge=0, le=86_400)] = 1
    unwatched: Path | None = None
    rollout: Annotated[str, Field(max_length=200)] = ""
    shared_project: bool = False


class SearchSettings(BaseSettings):
    model_config = ServiceSettings.model_config

    embeddings: bool = True
    embedding_dir: Path | None = None
    embedding_awaited: bool = False
    embedding_url: Annotated[str, Field(pattern=r"^https?://[^\s@]+$")] | None = None
    embedding_model: str | None = None
    embedding_api_key: SecretStr | None = None
    embedding_allowed_hosts: Annotated[str, AfterValidator(_hosts)] | None = None
    embedding_personal_data: Literal["allow", "redact"] = "allow"
    embedding_query_prefix: str = ""
    embedding_entry_prefix: str = ""
    embedding_min_similarity: Annotated[float, Field(ge=-1, le=1)] = 0.15
    rerank_dir: Path | None = None


class MemoryServiceSettings(StoreClientSettings, StorageSettings, SearchSettings):
    tool_host_address: str
    document_service_address: str | None = None  # With it, scans are queued for that service.
    memory_bytes_per_actor: PositiveInt = 256 * MIB


class SessionStoreSettings(ServiceSettings, StorageSettings):
    admin_token: Secret
    grant_seconds: Annotated[float, Field(ge=1, le=300)] = 30
    oidc_issuer: str | None = None
    oidc_audience: str | None = None
    oidc_jwks_url: Annotated[HttpUrl, AfterValidator(_https_unless_loopback)] | None = None
    oidc_ca: Path | None = None
    oidc_refetch_seconds: Annotated[float, Field(gt=0, le=300)] = 10
    direct_database_url: SecretStr | None = None
    max_queued_runs: NonNegativeInt = 1000
    artifact_bytes_per_actor: PositiveInt = 10 * 1024 * MIB
    artifacts_dir: Path | None = None
    artifacts_bucket: str | None = None
    artifacts_endpoint: Annotated[str, Field(pattern=r"^https?://[\w.:/\[\]-]+$")] | None = None
    artifacts_region: Annotated[str, Field(pattern=r"^[\w-]+$")] = "us-east-1"
    artifacts_access_key_id: SecretStr | None = None
    artifacts_secret_access_key: SecretStr | None = None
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


SettingsT = TypeVar("SettingsT", bound=BaseSettings)


def read_settings(kind: type[SettingsT]) -> SettingsT:
    try:
        return kind()
    except ValidationError as invalid:
        problems = []
        for error in invalid.errors():
            variable = variable_of(str(error["loc"][0]))
            problem = "is not set" if error["type"] == "missing" else f"is invalid: {error['msg']}"
            problems.append(f"{variable} {problem}.")
        # The cause would print the values.
        raise CannotStart(" ".join(problems)) from None
