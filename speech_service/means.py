"""What all of the service's runs share."""

import os
from dataclasses import dataclass

from backstay.shared.models import ModelClient
from backstay.shared.runtimes.pool import Pool
from backstay.shared.runtimes.service import Runtime


@dataclass(frozen=True)
class Means:
    runtime: Runtime  # Its pool takes files.
    stream_pool: Pool  # So that nobody who is speaking waits behind a recording.
    models: ModelClient

    @property
    def threads(self) -> int:
        """For each worker."""
        return max(1, (os.cpu_count() or 1) // self.stream_pool.size)
