"""What a project says about where requests may go, and what they may hold."""

import re
import ssl
from collections.abc import Mapping, Sequence
from ipaddress import ip_network
from pathlib import Path
from typing import Any

from backstay.shared.engines import ENGINES
from backstay.shared.mcp_client.servers import McpServer
from backstay.shared.network.addresses import Zone, address_in, plain_host, zone_of, zone_of_name
from backstay.shared.network.policy import UNLISTED
from backstay.shared.project import fields
from backstay.shared.project.problems import Place
from backstay.shared.release import DataPolicy, Deployment, FieldRules, Operation, Webhook
from backstay.shared.routing import needs_of, why_refused, why_unfit

_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_action = fields.one_of("allow", "redact", "reject")


def allowlist(value: Any, place: Place) -> tuple[str, ...] | None:
    """An empty entry, as from an unset variable, allows nothing."""
    if isinstance(value, list | tuple):
        value = [entry for entry in value if entry not in ("", None)]
    return fields.list_of(_entry)(value, place)


def _entry(value: Any, place: Place) -> str | None:
    if (given := fields.text(value, place)) is None:
        return None
    entry = plain_host(given.strip())
    try:
        block = ip_network(address_in(entry) or entry)
    except ValueError:
        if not _NAME.fullmatch(entry):
            place.report(
                f"{place.label} is not an exact host or a CIDR block. Write one such as "
                "api.example.com or 10.1.0.0/16, with no scheme, port or wildcard."
            )
            return None
        zones = {zone_of_name(entry)}
    else:
        entry, zones = str(block), {zone_of(block[0]), zone_of(block[-1])}
        if block.prefixlen == 0:  # Both its ends are reserved, but not what lies between.
            return entry
    if zones == {Zone.FORBIDDEN}:
        place.report(f"{place.label} is a metadata, link-local or reserved address. Remove it.")
        return None
    return entry


def take_authority(found: dict[str, Any], directory: Path, place: Place) -> str | None:
    """Takes `ca_file` out of a server's fields, and reads it."""
    name = found.pop("ca_file", None)
    return _read_authority(directory / name, place.at("ca_file")) if name else None


def _read_authority(file: Path, place: Place) -> str | None:
    """The certificates alone go into the release, so the agent server needs no file."""
    try:
        certificates = "\n".join(_CERTIFICATE.findall(file.read_text("ascii", "ignore")))
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=certificates)
    except (ssl.SSLError, ValueError):
        place.report("`ca_file` holds no certificate. Name a PEM file.")
    except OSError as error:
        place.report(f"`ca_file` cannot be read: {error.strerror}. Give its path in the project.")
    else:
        return certificates
    return None


def check_endpoint(deployment: Deployment | Webhook | McpServer, place: Place) -> None:
    why = why_refused(deployment)
    if why is None:
        return
    mend = "Use another address."
    if why == UNLISTED:
        mend = "Add it to `allowed_hosts` in backstay.yaml."
    elif "public" in why:
        mend = "If it is on your own network, add its CIDR block to `allowed_hosts`."
    place.report(f"The host of {place.label} {why}. {mend}")


def check_served(
    operation: Operation,
    routes: Mapping[str, Sequence[str]],
    deployments: Mapping[str, Deployment],
    place: Place,
) -> None:
    engine = ENGINES.get(operation.engine)
    if engine and not engine.is_governed and operation.classification == "sensitive":
        place.report(
            f"`{operation.key}` is sensitive, but the model requests of the engine {engine.name} "
            "cannot be screened. Use an engine that speaks chat completions."
        )
        return
    names = routes.get(operation.route, ())
    if not all(name in deployments for name in names):
        return  # One of them has a mistake of its own.
    route = [deployments[name] for name in names]
    needs, sensitive = needs_of(operation), operation.classification == "sensitive"
    reasons = {each.name: why_unfit(each, needs, sensitive=sensitive) for each in route}
    if reasons and all(reasons.values()):
        place.report(
            f"No deployment of the route `{operation.route}` may serve `{operation.key}`: "
            f"{'; '.join(f'`{name}` {why}' for name, why in reasons.items())}. Add one that may."
        )


def data_policy(value: Any, place: Place) -> DataPolicy:
    usual = DataPolicy()
    checks = {kind: _rules(getattr(usual, kind).prompt) for kind in DataPolicy.__struct_fields__}
    return DataPolicy(**fields.read_fields(value, place, checks))


def _rules(usual: str) -> fields.Check[FieldRules]:
    """One action for every field, or a mapping in which the fields left out keep the usual."""
    names = FieldRules.__struct_fields__

    def check(value: Any, place: Place) -> FieldRules:
        actions: dict[str, Any]
        if isinstance(value, dict):
            given = fields.read_fields(value, place, dict.fromkeys(names, _action))
            actions = dict.fromkeys(names, usual) | given
        else:
            actions = dict.fromkeys(names, _action(value, place) or usual)
        return FieldRules(**actions)

    return check
