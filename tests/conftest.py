import signal

import pytest
from hypothesis import settings
from xdist.scheduler import LoadScopeScheduling

from backstay.local.encoders import default_embedding
from tests.support.mesh import Mesh
from tests.support.probes import Probe
from tests.support.scripted_model import ScriptedModel
from tests.support.temporal import TemporalServer

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would every program that a test sends it to.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


class ByFolder(LoadScopeScheduling):
    """One worker takes all of a folder's tests, so that the folder's mesh starts once."""

    def _split_scope(self, nodeid):
        return nodeid.partition("::")[0].rpartition("/")[0]


def pytest_xdist_make_scheduler(config, log):
    return ByFolder(config, log)


@pytest.fixture(scope="session")
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    """Whoever stops it starts it again."""
    with TemporalServer(tmp_path_factory.mktemp("temporal")) as server:
        yield server


@pytest.fixture(scope="session")
def probe_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("probes")


@pytest.fixture
def new_probe(probe_dir):
    made = []

    def new(**options):
        made.append(Probe(probe_dir, **options))
        return made[-1]

    yield new
    for probe in made:
        probe.let_go()


@pytest.fixture(scope="session")
def new_mesh(tmp_path_factory, model, probe_dir):
    """For a test that breaks or reconfigures its mesh: `with new_mesh(replicas=2) as mesh`."""
    default_embedding()  # A mesh would start without it.

    def new(*arguments, **options):
        variables = {"MODEL_URL": model.url, "PROBE_DIR": probe_dir}
        return Mesh(tmp_path_factory.mktemp("mesh"), *arguments, **variables | options)

    return new


@pytest.fixture(scope="session")
def mesh(new_mesh):
    """Shared, so tests leave its processes alone. No service may log an error or be restarted."""
    with new_mesh(MODEL_API_KEY="the-provider-key", BACKSTAY_STREAM_HEARTBEAT_SECONDS=1) as mesh:
        pids = mesh.info["pids"]
        yield mesh
        assert mesh.info["pids"] == pids
    errors = [record for record in mesh.log_records() if record["level"] == "error"]
    assert [record for record in errors if not record.keys() & {"tool", "provider"}] == []


@pytest.fixture
def member(mesh):
    with mesh.admin.new_actor("member") as api:
        yield api


@pytest.fixture(scope="session")
def runtimes_mesh(new_mesh):
    """Shared, with the document and speech services."""
    with new_mesh(BACKSTAY_RUNTIMES="documents,speech") as mesh:
        yield mesh
