"""Small runs of the full-size checks."""

from gateway.inference.embedders import EmbedderSpec
from ops import ingest, versions


def test_shuffled_site_policies_give_only_what_was_in_force(shared_data, gateway):
    tally = versions.check(gateway, 60, policies=6, spec=EmbedderSpec("openai", "stand-in"))
    assert (tally["not_in_force"], tally["short"]) == (0, 0)
    assert tally["results"] > 200


def test_the_ingest_benchmark_runs(shared_data, shared_models, cluster, tmp_path, capsys):
    ingest.Bench(cluster, tmp_path).run(["speed"], words=300, documents=0, peer=False)
    assert "unchanged folder" in capsys.readouterr().out
