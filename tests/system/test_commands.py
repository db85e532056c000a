"""Which installation a command acts on, and what it says about a newcomer's slips."""

import json

import pytest

from tests.support.gateways import environment, run_gateway, temporary_gateway


def key_names(gateway):
    return {key["grant"]["name"] for key in gateway.call("GET", "/v1/keys")["keys"]}


def test_keys_are_made_where_the_url_points(gateway, cluster, tmp_path):
    with temporary_gateway(cluster, tmp_path / "other") as other:
        env = environment(gateway.settings, **other.environment())
        run_gateway("keys", "create", "remote", "--role", "app", env=env)
        assert "remote" in key_names(other) - key_names(gateway)


def test_the_machine_with_the_secrets_needs_no_admin_key(gateway):
    env = environment(
        gateway.settings, GATEWAY_URL=gateway.url, GATEWAY_API_KEY=gateway.new_key("app")
    )
    run_gateway("keys", "create", "local", "--role", "admin", env=env)
    assert "local" in key_names(gateway)


def test_a_url_with_no_key_or_a_lost_one(gateway):
    env = environment(gateway.settings, GATEWAY_URL=gateway.url)
    done = run_gateway("keys", "create", "first", "--role", "app", env=env)
    assert "this machine's installation" in done.stderr
    assert "first" in key_names(gateway)
    done = run_gateway("keys", "list", env=env | {"GATEWAY_API_KEY": "lost"}, check=False)
    assert "unset GATEWAY_URL" in done.stderr


def test_secrets_without_a_database_start_no_embedded_one(gateway):
    env = environment(GATEWAY_HOME=str(gateway.settings.home), **gateway.environment())
    run_gateway("keys", "create", "called", "--role", "app", env=env)
    assert "called" in key_names(gateway)
    assert not (gateway.settings.home / "stack").exists()


@pytest.mark.parametrize("form", ["{address}", "http://{address}/v1/"])
def test_a_miswritten_url_is_explained(gateway, form):
    url = form.format(address=gateway.url.removeprefix("http://"))
    env = environment(GATEWAY_URL=url, GATEWAY_API_KEY=gateway.key)
    assert "write GATEWAY_URL like" in run_gateway("keys", "list", env=env, check=False).stderr


def test_a_feed_file_that_cannot_be_opened_is_named(gateway, tmp_path):
    env = environment(**gateway.environment())
    done = run_gateway("audit", "feed", "-o", tmp_path / "none/feed.jsonl", env=env, check=False)
    assert done.stderr.startswith("Error: Could not open file")


def test_the_doctor_says_when_it_examines_the_embedded_database(shared_models, tmp_path):
    done = run_gateway("doctor", "--json", env=environment(GATEWAY_HOME=str(tmp_path)))
    assert "embedded" in json.loads(done.stdout)["findings"][0]["detail"]
