import shutil
import uuid
from contextlib import ExitStack

import pytest

from backstay.client import Client
from backstay.shared.settings import variable_of
from tests.identity.issuer import Issuer
from tests.support.api import Api
from tests.support.mesh import PROJECT

ORIGIN = "https://app.example.com"

_MODULE = '''
from backstay import Approval, Module, ToolContext

from .probe import work

vault = Module("vault")
GATED = {"feature": "vault-tools", "entitlement": "gold", "scopes": ["region:eu"]}


@vault.query(**GATED)
async def read(key: str) -> str:
    """Read."""
    await work(key)
    return "read"


@vault.command(**GATED)
async def write(key: str) -> str:
    """Write."""
    await work(key)
    return "written"


@vault.command(approval=Approval(roles=["reviewer"]), **GATED)
async def wipe(key: str) -> str:
    """Wipe."""
    await work(key)
    return "wiped"


@vault.query
def scopes(context: ToolContext) -> str:
    """Say what the caller may see."""
    return " ".join(sorted(context.scopes))


TOOLS = [read, write, wipe, scopes, "probe.look"]
vault.operation("chat", route="agent.fast", tools=TOOLS)
vault.operation("gated", route="agent.fast", tools=TOOLS, **GATED)
'''


@pytest.fixture(scope="package")
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture(scope="package")
def mesh(new_mesh, tmp_path_factory, issuer):
    """Its streams have the usual heartbeat of 10 s, so nothing here can rely on one."""
    project = shutil.copytree(PROJECT, tmp_path_factory.mktemp("identity") / "project")
    (project / "modules" / "vault.py").write_text(_MODULE)
    settings = issuer.settings | {"oidc_refetch_seconds": 0.2, "grant_seconds": 2}
    settings["cors_origins"] = f"http://localhost:3000, {ORIGIN}"
    with new_mesh(project, **{variable_of(name): each for name, each in settings.items()}) as mesh:
        yield mesh
    assert [record for record in mesh.log_records() if record["level"] == "error"] == []


@pytest.fixture
def root(mesh):
    """The first admin, over gRPC."""
    with Client.local(mesh.data_dir) as client:
        yield client


@pytest.fixture
def tenant(root):
    return root.create_tenant(f"t-{uuid.uuid4().hex}").id


@pytest.fixture
def bearing(mesh):
    with ExitStack() as stack:
        yield lambda token, actor_id="": stack.enter_context(Api(mesh.url, token, actor_id))


@pytest.fixture
def holder(root, tenant, bearing):
    """Makes an actor with a role of their own that has these permissions."""

    def new(*permissions, tenant=tenant):
        name = f"a-{uuid.uuid4().hex}"
        root.set_role(tenant, name, permissions)
        return bearing(root.create_actor(name, tenant=tenant, roles=[name]).token, name)

    return new
