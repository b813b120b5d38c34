import pytest

from tests.operations.certificates import Authority
from tests.operations.tools import Cluster


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    """Shared, so tests leave its processes and its settings alone."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def database_url(cluster):
    return cluster.new_database()


@pytest.fixture(scope="package")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))
