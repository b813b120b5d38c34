import pytest

from backstay.shared.settings import StorageSettings
from backstay.shared.storage.setup import open_storage
from tests.operations.tools import Cluster, new_secret


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
async def storage(cluster):
    """A database and its keyring, for one test."""
    settings = StorageSettings(DATABASE_URL=cluster.new_database(), encryption_key=new_secret())
    async with open_storage(settings, "memory_service") as opened:
        yield opened
