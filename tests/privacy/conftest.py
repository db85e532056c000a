import pytest

from gateway.core.settings import Settings
from gateway.privacy.scrubber import Scrubber


@pytest.fixture(scope="package")
def scrubber():
    return Scrubber(Settings())
