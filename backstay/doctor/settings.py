"""Checks the environment's variables, and the TLS files that they name."""

import difflib
import re
from collections.abc import Iterator, Mapping
from dataclasses import fields
from datetime import UTC, datetime, timedelta

from backstay.doctor.findings import Finding, fault, ok, warning
from backstay.shared.rpc.tls import Tls, load_tls
from backstay.shared.secret_names import (
    ADMIN_TOKEN,
    DATABASE_URL,
    ENCRYPTION_KEY,
    PREVIOUS_ENCRYPTION_KEY,
    SERVICE_TOKEN,
)
from backstay.shared.settings import (
    PREFIX,
    SETTINGS_BY_SERVICE,
    CannotStart,
    TlsSettings,
    read_settings,
    values_of,
    variable_of,
)
from backstay.shared.storage.setup import SAME_KEYS

_LISTEN = "BACKSTAY_LISTEN"
_STORE_ADDRESS = "BACKSTAY_SESSION_STORE_ADDRESS"
_RENEW_WITHIN = timedelta(days=14)
# Kubernetes sets these for each Service, such as one named `backstay-gateway`.
_SERVICE_LINK = re.compile(r"_SERVICE_HOST$|_PORT(_|$)")


_FIELDS = {each.name: each for kind in SETTINGS_BY_SERVICE.values() for each in fields(kind)}
_OF_COMMANDS = ("address", "cache_dir", "insecure", "offline", "runtimes", "token")
_KNOWN = {*_FIELDS, *_OF_COMMANDS} - {"database_url"}


def any_given(environ: Mapping[str, str]) -> bool:
    names = {name for name in environ if name.startswith(PREFIX)}
    names -= {"BACKSTAY_CACHE_DIR", "BACKSTAY_RUNTIMES"}
    return bool(names) or DATABASE_URL in environ


def check_settings(environ: Mapping[str, str], *, deployed: bool) -> list[Finding]:
    """Under `backstay serve`, which makes its own secrets, none can be missing."""
    findings = [*_unknown(environ)]
    if deployed or _LISTEN in environ:
        findings += _missing(environ)
    try:
        values_of([_FIELDS[name] for name in _FIELDS if environ.get(variable_of(name))], environ)
    except CannotStart as problem:
        findings.append(fault("settings", str(problem)))
    previous = environ.get(PREVIOUS_ENCRYPTION_KEY)
    if previous and previous == environ.get(ENCRYPTION_KEY):
        findings.append(fault("settings", SAME_KEYS))
    return findings or [ok("settings", "None is missing, invalid or unknown.")]


def _missing(environ: Mapping[str, str]) -> Iterator[Finding]:
    """Each service has only its own variables, so some go by the company that they keep."""
    needed = [SERVICE_TOKEN]
    if DATABASE_URL in environ or ENCRYPTION_KEY in environ:
        needed += [DATABASE_URL, ENCRYPTION_KEY]
        if _STORE_ADDRESS not in environ:  # So this is the session store.
            needed.append(ADMIN_TOKEN)
    else:
        needed.append(_STORE_ADDRESS)
    for name in needed:
        if name not in environ:
            yield fault("settings", f"{name} is not set. Set it: a service here needs it.")


def _unknown(environ: Mapping[str, str]) -> Iterator[Finding]:
    for name in sorted(environ):
        setting = name.removeprefix(PREFIX).lower()
        if not name.startswith(PREFIX) or setting in _KNOWN or _SERVICE_LINK.search(name):
            continue
        if name == PREFIX + DATABASE_URL:
            yield fault("settings", f"{name} is not a setting. Did you mean {DATABASE_URL}?")
        elif close := difflib.get_close_matches(setting, _KNOWN, n=1, cutoff=0.75):
            meant = PREFIX + close[0].upper()
            yield fault("settings", f"{name} is not a setting. Did you mean {meant}?")
        else:
            yield warning("settings", f"{name} is not a setting. Unset it, unless it is your own.")


def check_tls() -> tuple[Tls | None, list[Finding]]:
    try:
        tls = load_tls(read_settings(TlsSettings))
    except CannotStart as problem:
        return None, [fault("TLS", str(problem))]
    if tls is None:
        return None, []
    until = f"{tls.expires_at:%F at %R} UTC"
    if tls.expires_at - datetime.now(UTC) < _RENEW_WITHIN:
        mend = "Renew what expires then, and restart the services."
        return tls, [warning("TLS", f"The files are good only until {until}. {mend}")]
    return tls, [ok("TLS", f"The certificate, key and authority fit, until {until}.")]
