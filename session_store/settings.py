"""What the session store reads from the environment."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, SecretStr

from backstay.shared.settings import Secret, ServiceSettings, StorageSettings

Days = Annotated[float, Field(gt=0, le=10_000)]


class Settings(ServiceSettings, StorageSettings):
    admin_token: Secret
    direct_database_url: SecretStr | None = None
    max_queued_runs: NonNegativeInt = 1000
    keep_deltas_days: Days = 7
    keep_runs_days: Days = 90
