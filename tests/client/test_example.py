"""The example app in the docs, run as written. Its chat server is a stand-in that reads back."""

import runpy
import sys
from pathlib import Path

import pytest

from tests.compatible.library import HR, OFF_TOPIC, QUESTION, logged
from tests.support.model_server import ModelServer

APP = Path(__file__).parents[2] / "docs/examples/rag_app.py"


def test_it_answers_from_passages_and_cites_the_trace(library, monkeypatch):
    printed = []

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", [APP.name, *arguments, "--user", "u-17"])
        runpy.run_path(str(APP), {"print": printed.append}, run_name="__main__")
        answer, _, trace_id = printed.pop().rpartition("\nTrace: ")
        return answer, logged(library, trace_id)[0]

    with ModelServer(lambda prompt: [f"{prompt.splitlines()[1]} [1]"]) as chat:
        settings = {"CHAT_URL": chat.url, "CHAT_MODEL": "any", **library.environment()}
        for name, value in (settings | {"GATEWAY_TRUSTED_KEYS": library.trusted_keys}).items():
            monkeypatch.setenv(name, value)

        answer, header = run("docs", QUESTION)
        assert answer.splitlines() == [
            "Staff get 28 days of annual leave. [1]",
            "",
            "[1] Annual leave, version 2, in force from 2024-01-01",
        ]
        assert len(header["results"]) == 1
        run("docs", QUESTION, "--group", HR)
        assert ["Directors" in prompt for prompt in chat.prompts] == [False, True]

        assert run("docs", OFF_TOPIC)[0] == "No document that you may read covers this."
        assert len(chat.prompts) == 2
        with pytest.raises(SystemExit, match="no collection has that name"):
            run("missing", QUESTION)
