"""How a provider of imported sessions is blamed, by either service that checks its answers."""

from backstay.errors import BackstayError, Code


def provider_failed(key: str, how: str, *, retryable: bool = False) -> BackstayError:
    message = f"The session provider {key} {how}."
    return BackstayError(Code.SESSION_PROVIDER_FAILED, message, retryable=retryable)
