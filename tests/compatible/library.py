"""A gateway with a few short documents, shared by the tests of one module."""

import json
from contextlib import contextmanager

import msgspec

from gateway.audit.secrets import TRUSTED_KEYS
from tests.support.gateways import temporary_gateway
from tests.support.model_server import ModelServer

INVENTED = "Wombats"
HYPOTHETICAL = f"{INVENTED} decide how much annual leave each member of staff may take in a year."
QUESTION = "How many days of annual leave do staff get?"
OFF_TOPIC = "Which telescope best shows the rings of Saturn?"
HR = "CN=HR,OU=Groups"
UNRESTRICTED = {"leave", "travel", "cards"}

DOCUMENTS = [
    {
        "id": "leave",
        "title": "Annual leave",
        "version": "1",
        "text": "Staff get 25 days of annual leave.",
        "effective_from": "2020-01-01",
    },
    {
        "id": "leave",
        "title": "Annual leave",
        "version": "2",
        "text": "Staff get 28 days of annual leave.",
        "effective_from": "2024-01-01",
        "metadata": {"owner": "people team", "rank": 1, "tags": ["a", "b"], "seen": "2024-03-01"},
    },
    {
        "id": "travel",
        "text": "Rail fares are repaid within a month.",
        "source": "https://intranet.example/travel",
        "metadata": {
            "owner": "finance",
            "rank": 2.5,
            "seen": 1_717_200_000,  # 2024-06-01
            "gateway_trace_id": "forged",
            "trace_id": "forged",
            "long": "x" * 513,
            **{f"z{n:02}": n for n in range(20)},
        },
    },
    {"id": "cards", "text": "A lost card is blocked at once.", "metadata": {"seen": "never"}},
    {"id": "pay", "text": "Directors get 40 days of annual leave.", "groups": [HR]},
]


@contextmanager
def library_gateway(cluster, home):
    with (
        ModelServer(lambda prompt: [HYPOTHETICAL]) as generator,
        temporary_gateway(
            cluster, home, generator_url=(generator.url,), generator_deadline=60
        ) as gateway,
    ):
        gateway.load(DOCUMENTS)
        gateway.generator = generator
        gateway.app_key = gateway.new_key("app", assert_users=True)
        gateway.trusted_keys = (gateway.settings.keys / TRUSTED_KEYS).read_text()
        yield gateway


def on_behalf_of(user, *groups):
    return {"X-On-Behalf-Of": json.dumps({"user": user, "groups": groups})}


def logged(gateway, entry_id):
    """An entry's header and its payload's record, straight from the database."""
    [(header, payload)] = gateway.sql(
        "select header, body from entries join payloads on entry_id = id where id = %s", [entry_id]
    )
    return msgspec.json.decode(header), msgspec.json.decode(payload)["record"]
