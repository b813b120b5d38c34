"""What the interpreter is told, and what it asks for. None of it holds a payload.

A driver answers each `Execute`, `Compute` and `Sleep` with one fact that has the same id.
"""

from msgspec import Struct


class Done(Struct, frozen=True, tag=True, omit_defaults=True):
    id: str
    holds: bool = True  # Of a condition, or of a loop's `until`.
    size: int = 0  # Of the list that an `each` is over.


class Failed(Struct, frozen=True, tag=True):
    id: str
    code: str
    retryable: bool = True  # False if another attempt would be useless or unsafe.


Fact = Done | Failed


class Execute(Struct, frozen=True, tag=True):
    """Perform a `Work` node with `Values.evaluate`, and record its result."""

    id: str


class Compute(Struct, frozen=True, tag=True):
    """Call `Values.compute`, and record what it gives."""

    id: str


class Sleep(Struct, frozen=True, tag=True):
    """Let time pass before a retry."""

    id: str
    seconds: float


class Cancel(Struct, frozen=True, tag=True):
    """A failure has made this command's answer needless. One that still comes is ignored."""

    id: str


class Complete(Struct, frozen=True, tag=True):
    """End the run with `Values.output`. Nothing is open."""


class Fail(Struct, frozen=True, tag=True):
    """End the run with the error of this execution. What was open has been cancelled."""

    id: str
    code: str


Command = Execute | Compute | Sleep | Cancel | Complete | Fail
