"""Settings that several services read from the environment. `docs/settings.md` lists them all."""

from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import Field, PositiveFloat, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

PREFIX = "BACKSTAY_"

Secret = Annotated[SecretStr, Field(min_length=32)]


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


class CannotStart(Exception):
    """The operator has something to mend, which the message names."""


SettingsT = TypeVar("SettingsT", bound=BaseSettings)


def read_settings(kind: type[SettingsT]) -> SettingsT:
    try:
        return kind()
    except ValidationError as invalid:
        problems = []
        for error in invalid.errors():
            name = str(error["loc"][0])
            variable = name if name.isupper() else PREFIX + name.upper()
            problem = "is not set" if error["type"] == "missing" else f"is invalid: {error['msg']}"
            problems.append(f"{variable} {problem}.")
        # The cause would print the values.
        raise CannotStart(" ".join(problems)) from None
