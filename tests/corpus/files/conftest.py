from pathlib import Path

import pytest

from gateway.corpus.files import Problem, ReadOptions, discover, read, read_bytes


def _parted(results):
    results = list(results)
    problems = [one for one in results if isinstance(one, Problem)]
    return [one for one in results if not isinstance(one, Problem)], problems


@pytest.fixture
def load():
    """Read paths as a sync would; return the documents and the problems."""

    def run(*paths, **options):
        found = discover(paths, ReadOptions(**options))
        return _parted(
            one for file in found for one in ([file] if isinstance(file, Problem) else read(file))
        )

    return run


@pytest.fixture
def upload():
    def run(name, content, **options):
        data = content.encode() if isinstance(content, str) else content
        return _parted(read_bytes(data, name, ReadOptions(**options)))

    return run


@pytest.fixture
def accepted(upload):
    def run(name, content, **options):
        (document,), problems = upload(name, content, **options)
        assert problems == []
        return document

    return run


@pytest.fixture
def refused(upload):
    def run(name, content, **options):
        documents, (problem,) = upload(name, content, **options)
        assert (documents, problem.source, problem.kind) == ([], name, "refused")
        return problem.cause

    return run


@pytest.fixture
def folder(tmp_path):
    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path

    return write


@pytest.fixture
def shared_data():
    path = Path(__file__).parents[4] / "shared" / "data"
    if not path.is_dir():
        pytest.skip("../shared/data is absent")
    return path
