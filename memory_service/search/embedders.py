"""Where vectors come from."""

import hashlib
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from backstay.shared.logs import log
from backstay.shared.metrics import EMBEDDING_ERRORS
from backstay.shared.settings import SearchSettings
from memory_service.search.encoder import Encoder

Vector = list[float]

_REST_SECONDS = 5


@dataclass(frozen=True)
class Text:
    text: str
    tenant: str
    actor_id: str = ""  # Of a query.


class NotEmbedded(Exception):
    """The message quotes no text. `is_outage` means that another text would fare no better."""

    def __init__(self, why: str, *, is_outage: bool = True) -> None:
        super().__init__(why)
        self.is_outage = is_outage


class NotUnderstood(NotEmbedded):
    """A query in a script that the model does not know. Nothing has failed."""


class Model(Protocol):
    identity: str  # Differs between any two whose vectors cannot be compared.
    is_private: bool  # Whether what it is given stays on the operator's network.

    async def embed(
        self, texts: Sequence[Text], *, searching: bool, seconds: float
    ) -> list[Vector]:
        """Raises `NotEmbedded`. `seconds` bounds a wait for another machine."""


class LocalModel:
    is_private = True

    def __init__(self, encoder: Encoder) -> None:
        self.identity = encoder.manifest.digest
        self._encoder = encoder

    async def embed(
        self, texts: Sequence[Text], *, searching: bool, seconds: float
    ) -> list[Vector]:
        try:
            if not searching or await self._encoder.knows(texts[0].text):
                return [
                    await self._encoder.encode(each.text, searching=searching) for each in texts
                ]
        except Exception as error:  # ONNX Runtime's errors share no base.
            raise NotEmbedded(f"The local model failed ({type(error).__name__}).") from None
        raise NotUnderstood("The model does not know its script.")


class Embedder:
    """Gives unit vectors. After an outage it refuses for a while, so that nobody waits on it."""

    def __init__(self, model: Model, settings: SearchSettings) -> None:
        self._model = model
        self._prefixes = settings.embedding_entry_prefix, settings.embedding_query_prefix
        self._resting_until = 0.0
        identity = f"{model.identity}\n{settings.embedding_entry_prefix}"
        self.space_id = hashlib.sha256(identity.encode()).hexdigest()[:24]
        self.is_private = model.is_private
        self.is_local = isinstance(model, LocalModel)
        self.min_similarity = settings.embedding_min_similarity

    @property
    def is_resting(self) -> bool:
        return time.monotonic() < self._resting_until

    async def embed(
        self, texts: Sequence[Text], *, seconds: float, searching: bool = False
    ) -> list[Vector]:
        if self.is_resting:
            raise NotEmbedded("The model failed a moment ago.")
        prefix = self._prefixes[searching]
        texts = [Text(prefix + each.text, each.tenant, each.actor_id) for each in texts]
        try:
            vectors = await self._model.embed(texts, searching=searching, seconds=seconds)
            return [_unit(vector) for vector in vectors]
        except NotEmbedded as failure:
            if not isinstance(failure, NotUnderstood):
                self.note(failure)
            raise

    def note(self, failure: NotEmbedded) -> None:
        EMBEDDING_ERRORS.inc()
        log.warning("embedding failed", extra={"cause": str(failure)})
        if failure.is_outage:
            self._resting_until = time.monotonic() + _REST_SECONDS


def _unit(vector: Vector) -> Vector:
    length = math.hypot(*vector)
    if not 0 < length < math.inf:
        raise NotEmbedded("The model gave a vector with no direction.", is_outage=False)
    return [value / length for value in vector]
