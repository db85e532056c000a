"""One PostgreSQL cluster a session, a fresh database a test, and models loaded once."""

import pytest
from hypothesis import settings as hypothesis_settings

import gateway.services as assembly
from gateway.core.settings import Settings
from gateway.inference.embedders import Embedders
from gateway.privacy.scrubber import Scrubber
from tests.support.gateways import DATA, MODELS, running_cluster, temporary_gateway
from tests.support.model_server import ModelServer

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    if not DATA.is_dir():
        pytest.skip("../shared/data is absent")
    return DATA


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def shared_models():
    """Have every gateway in this process use the same real scrubber and local embedders."""
    settings = Settings(models_dir=MODELS)
    scrubber, embedders = Scrubber(), Embedders(settings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(assembly, "Scrubber", lambda: scrubber)
        patch.setattr(
            assembly, "Embedders", lambda s: Embedders(s) if s.embedder_url else embedders
        )
        yield


@pytest.fixture
def generator():
    """A stand-in generator, for faults and fixed passages."""
    with ModelServer() as server:
        yield server


@pytest.fixture
def overrides():
    """Settings for `gateway`. Override this fixture, or parametrize it, to change them."""
    return {}


@pytest.fixture
def gateway(cluster, shared_models, generator, overrides, tmp_path):
    chosen = {"generator_url": (generator.url,), **overrides}
    with temporary_gateway(cluster, tmp_path / "home", **chosen) as gateway:
        yield gateway
