"""A tiny collection whose similarities are chosen, for tests of policies and their roll-out."""

import math
import re
import time

POLICY = "/v1/collections/docs/policy"

DOCUMENTS = [
    {"id": "leave", "text": "Annual leave is twenty days at angle 0."},
    {"id": "expenses", "text": "Expense claims are due monthly at angle 10."},
    {"id": "overdrafts", "text": "Overdraft fees apply daily at angle 20."},
    {"id": "alerts", "text": "Structuring alerts fire weekly at angle 5.", "groups": ["aml"]},
]


def by_angle(text):
    """A unit vector at the angle that the text names, or else at 20 degrees."""
    named = re.search(r"angle (\d+)", text)
    radians = math.radians(int(named[1]) if named else 20)
    return [math.cos(radians), math.sin(radians)]


def asking(degrees_off):
    """A query whose best similarity is the cosine of `degrees_off`."""
    return f"what is the rule at angle {20 + degrees_off}"


def load(gateway, generator, collection="docs"):
    """Needs the setting `embedder_url` to be the stand-in server's."""
    generator.embed = by_angle
    gateway.load(DOCUMENTS, collection, embedder={"kind": "openai", "model": "angles"})


def apply(client, text, reason="a test", replaces=None):
    replaces = replaces or client.get(POLICY).json()["version"]
    return client.put(POLICY, json={"policy": text, "reason": reason, "replaces": replaces})


def roll_back(client, **body):
    version = client.get(POLICY).json()["version"]
    return client.post(f"{POLICY}/rollback", json={"reason": "undo", "replaces": version, **body})


def wait_until(condition):
    """For what a background job does."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
