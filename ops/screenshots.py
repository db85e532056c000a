"""Take the README's screenshots of the console.

python -m ops.screenshots docs/images
"""

import csv
import io
import tempfile
from pathlib import Path

import click
from msgspec import to_builtins
from PIL import Image

from gateway.core.telemetry import configure_logging
from gateway.demo import COLLECTION, QUESTIONS, tour
from tests.support import console
from tests.support.gateways import running_cluster, temporary_gateway
from tests.support.model_server import ModelServer

VAGUE = "what do we charge Marlene Okafor when she goes into the red"
# Model-written, for the stand-in generator to serve.
PASSAGES = [
    "An unarranged overdraft arises when an account is overdrawn without an agreed limit. "
    "Interest accrues daily, and a fee may apply to refused items.",
    "Customers whose current account is overdrawn pay overdraft interest at the published rate. "
    "Interest and charges are subject to a monthly cap.",
]


def stage_demo(gateway):
    """Load the demo's corpus and ask its questions. Returns the id of an expanded trace."""
    tour.load_corpus(lambda verb, path, body: gateway.call(verb, path, to_builtins(body)))
    with QUESTIONS.open(encoding="utf-8") as file:
        queries = [row["query"] for row in csv.DictReader(file)]
    app = gateway.client(gateway.new_key("app", name="branch-assistant", assert_users=True))
    user = {"user": "staff-3", "groups": ["branch"]}
    for query in [*queries, VAGUE]:
        request = {"query": query, "k": 4, "on_behalf_of": user}
        reply = app.post(f"{tour.PATH}/retrieve", json=request).raise_for_status()
    return reply.json()["trace_id"]


def take_screenshots(gateway, trace_id, folder):
    pages = console.every_page(COLLECTION, trace_id, None, None, None)
    key = gateway.new_key("app", "auditor", "operator", name="demo-staff")
    with console.running_chromium() as browser, console.signed_in_tab(browser, gateway, key) as tab:
        for name, height in (("trace", 884), ("gate", 640)):
            tab.set_viewport_size(console.LAPTOP | {"height": height})
            console.open_in_tab(tab, *pages[name])
            if name == "gate":
                tab.get_by_role("slider").fill("0.38")
                tab.get_by_role("slider").blur()
            image = Image.open(io.BytesIO(tab.screenshot())).convert("RGB")
            image.quantize(dither=Image.Dither.NONE).save(folder / f"{name}.png", optimize=True)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder):
    with (
        tempfile.TemporaryDirectory() as home,
        running_cluster(Path(home, "cluster")) as cluster,
        ModelServer(lambda _: PASSAGES) as generator,
        temporary_gateway(cluster, Path(home, "home"), generator_url=(generator.url,)) as gateway,
    ):
        configure_logging(gateway.settings, quiet=True)
        take_screenshots(gateway, stage_demo(gateway), folder)


if __name__ == "__main__":
    main()
