"""The `speech` section of `backstay.yaml`, as a release stores it. A new field needs a default."""

from msgspec import Struct

from backstay.shared.runtimes.model_names import LocalModel


class SpeechSettings(Struct, frozen=True, kw_only=True):
    @property
    def local_models(self) -> tuple[LocalModel, ...]:
        """What `backstay models pull` fetches."""
        return ()
