"""Check that a model server does what the gateway needs of a generator.

    python -m ops.generator_check URL [--model M]

It reads the gateway's own settings (API key, CA, allowed hosts), sends only made-up prompts, and
exits 1 if a check fails.
"""

import asyncio
import sys
from contextlib import aclosing, suppress
from time import monotonic

import click
import httpx

from gateway.core import perimeter
from gateway.core.errors import GatewayError
from gateway.core.settings import load_settings
from gateway.inference.generator import Generator, Sampling

PROMPT = (
    "Write a passage from a company travel policy that answers the question.\n"
    "Question: back from a trip, is there a deadline for expenses?"
)
LONG_PROMPT = "Write a company travel policy of forty numbered sections, each a full paragraph."
TENANT = "generator-check"
CAP = 16


async def checks(url, model, deadline, settings):
    """Yield (passed, name, detail); `passed` is None for a note."""
    async with aclosing(Generator(settings, [url], model)) as generator:

        async def generate(sampling, prompt=PROMPT, seconds=deadline):
            return await generator.generate(prompt, sampling, seconds, TENANT)

        first = await generate(Sampling(3, 32, 1.0, 1))
        yield first.failure is None, "answers", first.failure or first.model
        if first.failure:
            return
        yield None, "fingerprint", first.fingerprint
        yield first.completion_tokens > 0, "reports usage", f"{first.completion_tokens} tokens"
        for name, generation in (
            ("three different passages with a seed", first),
            ("three different passages without one", await generate(Sampling(3, 32, 1.0))),
        ):
            texts = {passage.text for passage in generation.passages if not passage.dropped}
            yield len(texts) == 3, name, generation.failure or f"{len(texts)} usable and distinct"

        capped = await generate(Sampling(1, CAP, 0.7), LONG_PROMPT)
        reasons = [passage.finish_reason for passage in capped.passages]
        yield (
            reasons == ["length"] and capped.completion_tokens <= CAP,
            "stops at the cap",
            capped.failure or f"{capped.completion_tokens} tokens for a cap of {CAP}",
        )

        greedy = await generate(Sampling(3, CAP, 0.0))
        yield greedy.failure is None, "temperature 0", greedy.failure or "answered"

        started = monotonic()
        await generate(Sampling(1, CAP, 0.7), LONG_PROMPT)
        short = monotonic() - started
        late = await generate(Sampling(1, 512, 0.7), LONG_PROMPT, short)
        after = await generate(Sampling(1, CAP, 0.7), LONG_PROMPT)
        yield after.failure is None, "answers after a deadline", after.failure or "answered"
        yield None, "the long request ended with", late.failure or "a reply"

    async with aclosing(Generator(settings, [url], "no-such-model")) as generator:
        unknown = await generator.generate(PROMPT, Sampling(1, CAP, 0.7), deadline, TENANT)
        yield None, "an unknown model gives", unknown.failure or "a reply"

    async with perimeter.async_client(settings, api_key=settings.generator_api_key) as client:
        root = url.rstrip("/").removesuffix("/v1")
        for server, path in (("vLLM", "version"), ("Ollama", "api/version")):
            with suppress(httpx.HTTPError, ValueError, KeyError):
                yield (
                    None,
                    f"{server} version",
                    (await client.get(f"{root}/{path}")).json()["version"],
                )


async def report(url, model, deadline):
    failed = False
    async for passed, name, detail in checks(url, model, deadline, load_settings()):
        label = {True: "ok", False: "FAILED", None: "note"}[passed]
        click.echo(f"{label:7}{name}: {detail}")
        failed |= passed is False
    return failed


@click.command(help=__doc__)
@click.argument("url")
@click.option("--model", help="Needed if the server lists more than one.")
@click.option("--deadline", default=120.0, show_default=True, help="Seconds for each generation.")
def main(url, model, deadline):
    try:
        sys.exit(asyncio.run(report(url, model, deadline)))
    except GatewayError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
