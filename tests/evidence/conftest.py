import pytest

from tests.evidence.desk import Desk


@pytest.fixture
def desk(gateway):
    return Desk(gateway)
