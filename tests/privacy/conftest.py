import pytest

from gateway.privacy.scrubber import Scrubber


@pytest.fixture(scope="package")
def scrubber():
    return Scrubber()
