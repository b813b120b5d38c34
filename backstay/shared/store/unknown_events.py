"""The one refusal for a log that cannot be understood."""

from backstay.errors import BackstayError, Code


def unknown_event(sequence: int) -> BackstayError:
    message = (
        f"The session's event {sequence} is of an unknown kind: a later version of Backstay "
        "wrote it. Upgrade, or fork the session before that point."
    )
    return BackstayError(Code.RELEASE_INCOMPATIBLE, message)
