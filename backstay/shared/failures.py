"""What a caller is told of an exception, or of a mistake in their input."""

from backstay.errors import BackstayError, Code
from backstay.shared.logs import log


def as_told(error: Exception, what: str, **facts: str) -> BackstayError:
    """A refusal as it is. Anything else is a bug, whose text may quote a payload: it is logged."""
    if isinstance(error, BackstayError):
        return error
    log.error(what, extra=facts, exc_info=error)
    return internal()


def internal() -> BackstayError:
    return BackstayError(Code.INTERNAL, "Backstay failed. Its log has the request id.")


def invalid(message: str) -> BackstayError:
    return BackstayError(Code.INVALID_INPUT, message)
