"""Settings for tests that use one part of a service."""

from backstay.shared.settings import (
    ServiceSettings,
    SessionStoreSettings,
    StorageSettings,
    read_settings,
    variable_of,
)

_UNUSED = "u" * 32


def settings_of(kind, **texts):
    return read_settings(kind, {variable_of(name): text for name, text in texts.items()})


def storage_settings(url, key, previous=None):
    return settings_of(
        StorageSettings, database_url=url, encryption_key=key, previous_encryption_key=previous
    )


def caller_settings(service_token):
    return settings_of(ServiceSettings, listen=_UNUSED, service_token=service_token)


def store_settings(**texts):
    required = ("listen", "service_token", "database_url", "encryption_key", "admin_token")
    return settings_of(SessionStoreSettings, **dict.fromkeys(required, _UNUSED), **texts)
