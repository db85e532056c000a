import re
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.errors import InvalidInput, NotFound, TooLarge
from gateway.policy.files import parse_policy, policy_yaml, shipped_names, shipped_policy
from gateway.policy.schema import Expansion, Policy
from gateway.privacy.rules import CustomPattern, Scrubbing

GUARDED = Policy(
    require_end_user=True,
    scrubbing=Scrubbing(
        threshold=0.3, deny=("Bluebird",), patterns=(CustomPattern("CASE", r"C-\d+"),)
    ),
)
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))


def test_values_are_read_as_their_settings_types_not_by_their_looks():
    policy = parse_policy(
        "name: 2026\n"
        "require_end_user: yes\n"
        "scrubbing: {enabled: On, deny: [no, NO, 007, 1.10, null, 2026-01-01, 1:30]}\n"
        "ranking: {depth: 010, dense_weight: .25, k1: 1}\n"
        "gate:\n"
        "expansion: {lexical: off, temperature: 1e-1, query_share: null, seed: ~}\n"
    )
    assert (policy.name, policy.require_end_user, policy.scrubbing.enabled) == ("2026", True, True)
    assert policy.scrubbing.deny == ("no", "NO", "007", "1.10", "null", "2026-01-01", "1:30")
    assert (policy.ranking.depth, policy.ranking.dense_weight, policy.ranking.k1) == (10, 0.25, 1)
    assert policy.gate == Policy().gate
    assert policy.expansion == Expansion(lexical="off", temperature=0.1, query_share=None)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffname: né\r\ngate:\r\n  open_below: 0.3\r\n",
        "\ufeffname: né\ngate: {open_below: 0.3}".encode(),
        "name: né\ngate: {open_below: 0.3}".encode("utf-16"),
        '{"name": "né", "gate": {"open_below": 0.3}}',
        "---\nname: né # ours\ngate:\n    open_below: '0.3'\n...\n",
    ],
)
def test_files_as_editors_save_them(text):
    policy = parse_policy(text)
    assert (policy.name, policy.gate.open_below) == ("né", 0.3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("---\n# nothing\n", "empty"),
        ("- a", "`name: value` lines"),
        ("gate:\n  open_bellow: 0.3", "line 2: unknown setting; those of gate are expand,"),
        ("<<: {name: a}", "unknown setting"),
        ("gate: {open_below: 0.1}\ngate: {strong_from: 0.9}", "line 2: gate is given twice"),
        ("scrubbing:\n  deny: [a]\n  deny: [b]", "line 3: scrubbing.deny is given twice"),
        ("gate:\n\topen_below: 0.3", "line 2: YAML allows no tab"),
        ("name: a\n---\nname: b", "line 2: a second document"),
        (BOMB, "starts with &"),
        ("name: !!python/object/apply:os.getcwd []", "starts with &, \\* or !"),
        ("name: " + "[" * 50_000, "nested more deeply"),
        ("expansion:\n  prompt: {query}", "expansion.prompt must be one value"),
        ("expansion:\n  prompt: Question: {query}", "line 2: not YAML"),
        ("expansion: {prompt: hello}", "must hold {query}"),
        ("expansion: {lexical: no}", "expansion.lexical: unknown choice; the choices are"),
        ("expansion: {n: 2.5}", "expansion.n must be a whole number"),
        ("expansion: {n: 99}", "expansion.n: Expected `int` <= 16"),
        ("gate:\n  open_below: 0,45", "must be a number"),
        ("gate: {open_below: nan}", "gate.open_below"),
        ("gate: {open_below: 0.9}", "not be above strong_from"),
        ("require_end_user: maybe", "true or false"),
        ("scrubbing: off", "scrubbing must hold"),
        ("scrubbing:\n  deny: Bluebird", "must be a list"),
        ("scrubbing:\n  deny:", "must be a list"),
        ("scrubbing:\n  deny:\n    - #Bluebird", "has no value"),
        ("scrubbing:\n  deny: [Bluebird", "not YAML"),
        ("scrubbing: {patterns: [{entity: A, regex: '" + "(" * 5000 + "'}]}", "pattern"),
        ('name: "a\\0"', "NUL"),
        ('name: "a\\ud800"', "lone surrogate"),
        ('name: "\\UFFFFFFFF"', "not UTF-8 text"),
        ("name: a\x1b", "control character"),
        ("name: né".encode("latin-1"), "not UTF-8"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_faulty_file_is_refused_with_the_cause(text, message):
    with pytest.raises(InvalidInput, match=message) as caught:
        parse_policy(text)
    assert "Bluebird" not in str(caught.value)


def test_an_oversized_file_is_refused():
    with pytest.raises(TooLarge):
        parse_policy("#" * 250_001)


def test_protections_that_a_file_leaves_out_stay_and_other_settings_reset():
    active = msgspec.structs.replace(GUARDED, expansion=Expansion(n=8))
    assert parse_policy("name: default", active) == GUARDED
    assert parse_policy("scrubbing:", active) == GUARDED
    changed = parse_policy("require_end_user: false\nscrubbing: {deny: []}", active)
    assert changed == Policy(scrubbing=msgspec.structs.replace(GUARDED.scrubbing, deny=()))


def test_a_shown_file_hides_the_private_lists_and_applies_as_no_change():
    shown = policy_yaml(GUARDED)
    assert "Bluebird" not in shown
    assert "C-" not in shown
    assert parse_policy(shown, GUARDED).digest == GUARDED.digest


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\x00"), max_size=30) | st.text(
    " \n\t#:-'\"|\x85\u2028é", max_size=12
)


@settings(max_examples=60)
@given(TEXT, TEXT, st.floats(0, 2))
def test_any_policy_survives_being_shown(before, after, temperature):
    policy = Policy(
        scrubbing=Scrubbing(deny=(f"{before}a{after}", "no")),
        expansion=Expansion(f"{before}{{query}}{after}", temperature=temperature, lexical="off"),
    )
    assert parse_policy(policy_yaml(policy, private=True)) == policy


def test_every_shipped_policy_is_valid_and_has_its_files_name():
    assert "default" in shipped_names()
    assert [shipped_policy(name).name for name in shipped_names()] == shipped_names()
    with pytest.raises(NotFound, match="choose from"):
        shipped_policy("../shipped/default")


def test_the_manual_gives_every_setting_with_its_default():
    manual = (Path(__file__).parents[2] / "docs/policies.md").read_text()
    documented = dict(re.findall(r"^\| `([\w.]+)` \| `([^`]+)` \|", manual, re.M))
    defaults = msgspec.to_builtins(Policy())
    settings = {name: defaults[name] for name in ("name", "require_end_user")}
    for section in defaults.keys() - {*settings, "scrubbing"}:
        settings |= {f"{section}.{name}": value for name, value in defaults[section].items()}
    assert settings.pop("expansion.prompt").replace("\n", "\n    ") in manual
    for name, value in settings.items():
        assert documented[name] == msgspec.json.encode(value).decode().strip('"'), name
