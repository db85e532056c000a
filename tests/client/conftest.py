import pytest

from tests.compatible.library import library_gateway


@pytest.fixture(scope="module")
def library(cluster, shared_models, tmp_path_factory):
    with library_gateway(cluster, tmp_path_factory.mktemp("library")) as gateway:
        yield gateway
