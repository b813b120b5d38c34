"""The Compose file, set up as the manual says and resolved by Compose itself."""

import json
import shutil

from tests.deploy.workloads import (
    DEPLOY,
    KEYS,
    POSTGRES_PASSWORD,
    PROJECT_IMAGE,
    PROJECT_SECRETS,
    PROVIDER_KEYS,
    WEBHOOK_SECRETS,
    Workload,
    output_of,
    port_of,
    project_in,
    run_program,
)

REQUIRED = {**KEYS, "POSTGRES_PASSWORD": POSTGRES_PASSWORD, "PROJECT_IMAGE": PROJECT_IMAGE}


def configure(directory, files):
    """`docker-compose config` on a copy, beside which `files` maps names to their variables."""
    file = shutil.copy(DEPLOY / "compose" / "compose.yaml", directory)
    for name, variables in files.items():
        lines = (f"{variable}={value}\n" for variable, value in variables.items())
        (directory / name).write_text("".join(lines))
    arguments = ["--file", file, "config", "--format", "json"]
    return run_program("docker-compose", "docker-compose=5", *arguments)


class Composition:
    def __init__(self, directory, *, settings=None, project=None):
        files = {
            ".env": REQUIRED | (settings or {}),
            "providers.env": PROVIDER_KEYS,
            "webhooks.env": WEBHOOK_SECRETS,
            "project.env": PROJECT_SECRETS | (project or {}),
        }
        config = json.loads(output_of(configure(directory, files)))
        self.networks = config["networks"]
        self.services = config["services"]
        self.postgres = self.services.pop("postgres")

    def workloads(self):
        return {name: _workload(name, service) for name, service in self.services.items()}


def _workload(name, service):
    environment = {key: value for key, value in service["environment"].items() if value is not None}
    listen = environment.get("BACKSTAY_LISTEN")
    addresses = {f"{name}:{port_of(listen)}"} if listen else set()
    return Workload(service["command"], environment, addresses, project_in(service["image"]))
