"""A collection `docs` whose vectors come from the stand-in server, which costs no model time."""

import json

import pytest
from click.testing import CliRunner

from gateway.cli import main

SERVED = {"kind": "openai", "model": "stand-in"}


class Docs:
    path = "/v1/collections/docs"

    def __init__(self, gateway, embedder):
        self.gateway, self.embedder = gateway, embedder
        self.sql, self.load, self.http = gateway.sql, gateway.load, gateway.http
        gateway.call("PUT", self.path, {"embedder": SERVED})

    def call(self, method, path, body=None, **query):
        return self.gateway.call(method, self.path + path, body, **query)

    def search(self, query="policy", groups=(), **options):
        reader = {"user": "u-1", "groups": list(groups)}
        options = {"k": 50, "expand": "never", "on_behalf_of": reader, **options}
        return self.gateway.retrieve(query, **options)

    def texts(self, groups=(), **options):
        """Everything that a member of `groups` can find, by document id."""
        results = self.search(groups=groups, **options)["results"]
        return {result["document_id"]: result["text"] for result in results}

    def run(self, *arguments, status=0):
        """Run a `gateway` command against this gateway."""
        done = CliRunner().invoke(
            main, list(map(str, arguments)), env=self.gateway.environment(), catch_exceptions=False
        )
        assert done.exit_code == status, done.output
        return done

    def ingest(self, *arguments, status=0):
        return json.loads(self.run("ingest", "docs", *arguments, "--json", status=status).stdout)


@pytest.fixture
def overrides(generator):
    return {"embedder_url": generator.url}


@pytest.fixture
def docs(gateway, generator):
    return Docs(gateway, generator)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "policies").mkdir()
    return tmp_path / "policies"
