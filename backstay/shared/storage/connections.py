"""Single connections to PostgreSQL, and what may be said of one that failed."""

import asyncio
import os
import socket
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import asyncpg

from backstay.errors import BackstayError, Code
from backstay.shared.secret_names import DATABASE_URL
from backstay.shared.settings import CannotStart

if TYPE_CHECKING:
    Connection = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

CONNECT_SECONDS = 3.0
_STARTUP_SECONDS = 15.0

# What the network or the server says when the statement is not to blame.
OUTAGES = (
    OSError,  # Timeouts too.
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.TargetServerAttributeNotMatched,
)

# asyncpg raises these for a closed connection, and also for a mistake in a call.
CLIENT_ERRORS = (asyncpg.InterfaceError, asyncpg.InternalClientError)


def cause_of(error: BaseException) -> str:
    """Why a connection failed or was lost, in words that quote no value and no password."""
    match error:
        case TimeoutError():
            return "it did not answer in time"
        case ssl.SSLError() | socket.gaierror():
            return str(error.strerror)
        case OSError(errno=int(number)):
            return os.strerror(number)
        case asyncpg.ConnectionDoesNotExistError():
            # Its text repeats the server's last error, which may have been about a value.
            last = error.__cause__
            return cause_of(last) if isinstance(last, OUTAGES) else "the connection was closed"
        case asyncpg.PostgresError():
            return str(error.args[0])  # Without the detail, which is where rows are quoted.
        case asyncpg.TargetServerAttributeNotMatched():
            return "no host fits target_session_attrs"
        case ConnectionError():
            return str(error)
    return f"the connection could not be used ({type(error).__name__})"


@asynccontextmanager
async def one_connection(
    url: str, variable: str = DATABASE_URL, *, patience: float = _STARTUP_SECONDS
) -> AsyncIterator[Connection]:
    """Waits a while for a server that is starting too, then says what is wrong.

    What the operator must mend is `CannotStart`, and what may pass is RUNTIME_UNAVAILABLE.
    """
    try:
        connection = await _connect(url, variable, time.monotonic() + patience)
    except OUTAGES as error:
        problem = f"Cannot reach PostgreSQL at {variable}: {cause_of(error)}."
        raise BackstayError(Code.RUNTIME_UNAVAILABLE, problem) from None
    try:
        yield connection
    except (*OUTAGES, *CLIENT_ERRORS) as error:
        if isinstance(error, CLIENT_ERRORS) and not connection.is_closed():
            raise
        problem = f"PostgreSQL at {variable} broke off: {cause_of(error)}."
        raise BackstayError(Code.RUNTIME_UNAVAILABLE, problem) from None
    except asyncpg.InsufficientPrivilegeError as error:
        raise CannotStart(f"The user in {variable} lacks a privilege: {cause_of(error)}.") from None
    finally:
        connection.terminate()


async def _connect(url: str, variable: str, deadline: float) -> Connection:
    while True:
        try:
            # Nothing is prepared under a name, since this may be a pooler.
            return await asyncpg.connect(url, timeout=CONNECT_SECONDS, statement_cache_size=0)
        except OUTAGES:
            if time.monotonic() >= deadline:
                raise
        except (ValueError, IndexError, OverflowError):  # Their text may quote the password.
            raise CannotStart(
                f"{variable} is not a usable PostgreSQL URL. Write it as "
                "postgresql://user:password@host:5432/database, percent-encode the password, "
                "and check any parameters, such as sslmode."
            ) from None
        except asyncpg.PostgresError as error:
            raise CannotStart(f"PostgreSQL refused {variable}: {cause_of(error)}.") from None
        except CLIENT_ERRORS:
            raise CannotStart(f"Cannot log in with {variable}. Does it hold a password?") from None
        await asyncio.sleep(0.25)
