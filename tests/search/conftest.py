import pytest

from backstay.shared.storage.setup import open_storage
from tests.operations.tools import Cluster, new_secret
from tests.support.settings import storage_settings


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
async def storage(cluster):
    """A database and its keyring, for one test."""
    settings = storage_settings(cluster.new_database(), new_secret())
    async with open_storage(settings, "memory_service") as opened:
        yield opened
