"""One gateway a module, in which every text that a page can show holds markup or a formula."""

from types import SimpleNamespace

import pytest

from tests.support import console, sample
from tests.support.gateways import temporary_gateway
from tests.support.model_server import ModelServer

MARKUP = '"></textarea><b id=planted>'
FORMULA = "=SUM(1,2)"
TEXTS = {
    "query": f"{FORMULA} {MARKUP} money back after a journey",
    "hypothetical": f"{FORMULA} {MARKUP} Unarranged overdrafts incur interest and monthly fees.",
    "title": f"{FORMULA} {MARKUP} title",
    "document": f"{FORMULA} {MARKUP} a/b?c&d",
    "user": f"{FORMULA} {MARKUP} user-7",
}


def _version(label, start, days):
    return {
        "id": TEXTS["document"],
        "title": TEXTS["title"],
        "version": f"{label}{MARKUP}",
        "effective_from": start,
        "text": f"{MARKUP} You get money back within {days} days after a journey.",
        "metadata": {MARKUP: MARKUP},
    }


@pytest.fixture(scope="module")
def site(cluster, shared_models, tmp_path_factory):
    home = tmp_path_factory.mktemp("console")
    with (
        ModelServer(lambda _: [TEXTS["hypothetical"]]) as generator,
        temporary_gateway(
            cluster, home, generator_url=(generator.url,), generator_deadline=60
        ) as gateway,
    ):
        gateway.load(
            [*sample.DOCUMENTS, _version(1, "2020-01-01", 9), _version(2, "2024-01-01", 5)]
        )
        gateway.call("PUT", "/v1/collections/wiki", {})
        for query in ("annual leave", "code PAY-4012", "refund to card 4111 1111 1111 1111"):
            gateway.retrieve(query, expand="never")
        gateway.retrieve("how many days are there to submit an expense claim after a trip")
        user = {"user": TEXTS["user"], "groups": [MARKUP]}
        reply = gateway.retrieve(TEXTS["query"], k=3, expand="always", on_behalf_of=user)
        labelled = [("claiming for a trip", "expenses"), ("days off", "leave")]
        report_id = console.evaluate(
            gateway, "docs", labelled, arms=["hyde-hybrid"], seeds=1, dataset=MARKUP
        )
        gateway.services.tree.catch_up()
        trace_id = reply["trace_id"]
        yield SimpleNamespace(
            gateway=gateway,
            generator=generator,
            texts=TEXTS,
            reply=reply,
            trace_id=trace_id,
            pages=console.every_page("docs", trace_id, report_id, TEXTS["document"], "2020-01-01"),
        )
