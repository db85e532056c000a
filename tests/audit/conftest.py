import pytest


@pytest.fixture
def databases(cluster):
    """Makes databases, each a copy of another or of the empty one, and drops them afterwards."""
    made = []

    def create(template="gateway"):
        made.append(cluster.create_database(template))
        return made[-1]

    yield create
    for name in made:
        cluster.drop_database(name)
