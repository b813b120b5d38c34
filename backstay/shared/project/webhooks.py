"""The `webhooks` of `backstay.yaml`."""

from pathlib import Path
from typing import Any

from backstay.shared.project import egress, fields
from backstay.shared.project.deployments import url_like
from backstay.shared.project.problems import Place
from backstay.shared.project.variables import REFERENCE, Variables
from backstay.shared.release import LABEL, WEBHOOK_EVENTS, Webhook
from backstay.shared.webhook_signing import keys_in


def secret_variable(value: Any, place: Place) -> str | None:
    found = REFERENCE.fullmatch(value) if isinstance(value, str) else None
    if found and found["default"] is None:
        return found["name"]
    place.report(
        "`secret` is not exactly one variable. Put the secret in the environment and write ${NAME}."
    )
    return None


def read_webhook(
    name: str,
    value: Any,
    place: Place,
    variables: Variables,
    directory: Path,
    allowed_hosts: tuple[str, ...] | None,
    check_operation: fields.Check[str],
    *,
    require_keys: bool,
) -> Webhook | None:
    given = {
        field: item if field == "secret" else variables.substitute(item, here)
        for field, item, here in fields.entries(value, place)
    }
    checks: dict[str, fields.Check[Any]] = {
        "url": url_like("https://example.com/path"),
        "secret": secret_variable,
        "tenant": fields.matching(LABEL, "Write the id of one tenant."),
        "events": fields.list_of(fields.one_of(*WEBHOOK_EVENTS)),
        "operations": fields.list_of(check_operation),
        "ca_file": fields.text,
    }
    found = fields.read_fields(given, place, checks, required=("url", "secret"))
    if "url" not in found or "secret" not in found:
        return None
    variable = found["secret_variable"] = found.pop("secret")
    if require_keys:
        _check_secret(variable, variables.environ.get(variable, ""), place.at("secret"))
    found["ca_certificates"] = egress.take_authority(found, directory, place)
    webhook = Webhook(
        name=name, endpoint=found.pop("url"), allowed_hosts=allowed_hosts or (), **found
    )
    if allowed_hosts is not None:
        egress.check_endpoint(webhook, place.at("url"))
    return webhook


def _check_secret(variable: str, secret: str, place: Place) -> None:
    try:
        keys_in(secret)
    except ValueError:
        place.report(
            f"{variable} is not set, or is not the Base64 of at least 24 bytes. "
            "Set it to whsec_$(openssl rand -base64 32)."
        )
