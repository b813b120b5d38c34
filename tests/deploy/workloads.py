"""What Compose and Kubernetes would both tell a container, so that one test can check either."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from backstay.local.programs import install

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"

CALLS = {
    ("gateway", "agent-server"),
    ("gateway", "memory-service"),
    ("gateway", "session-store"),
    ("agent-server", "session-store"),
    ("agent-server", "tool-host"),
    ("agent-server", "memory-service"),
    ("tool-host", "memory-service"),
    ("tool-host", "session-store"),
    ("memory-service", "tool-host"),
    ("memory-service", "session-store"),
}
STORING = {"session-store", "memory-service", "migrate"}

KEYS = {
    name: f"{name.lower()}-for-the-deployment-tests"
    for name in ("BACKSTAY_ADMIN_TOKEN", "BACKSTAY_ENCRYPTION_KEY", "BACKSTAY_SERVICE_TOKEN")
}
POSTGRES_PASSWORD = "0123456789abcdef"
PROJECT_IMAGE = "shop:1"
WEBHOOK_SECRETS = {"CRM_WEBHOOK_SECRET": "the-webhook-secret"}
PROVIDER_KEYS = {"MODEL_API_KEY": "the-provider-key"}
PROJECT_SECRETS = {"SHOP_TOKEN": "the-shop-token"}


@dataclass(frozen=True)
class Workload:
    arguments: list[str]
    environment: dict[str, str]
    addresses: set[str]  # Each `host:port` that leads to the port in its BACKSTAY_LISTEN.
    project: str | None  # Where it finds a project.


def last_instruction(name, dockerfile):
    return re.findall(rf"^{name} (.*)", (DEPLOY / dockerfile).read_text(), re.MULTILINE)[-1]


def project_in(image):
    return last_instruction("WORKDIR", "project.Dockerfile") if image == PROJECT_IMAGE else None


def port_of(address):
    return int(address.rpartition(":")[2])


def run_program(name, package, *arguments):
    """A copy from conda-forge, which sees no configuration, credential, cluster or engine."""
    with tempfile.TemporaryDirectory() as home:
        return subprocess.run(
            [install(name, package) / name, *arguments],
            env={"HOME": home},
            cwd=home,
            capture_output=True,
            text=True,
            check=False,
        )


def output_of(finished):
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout
