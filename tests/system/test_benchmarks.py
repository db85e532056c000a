"""Small versions of the benchmarks that need no peer. Their timings are not judged here."""

from ops import interfaces, large_log
from ops.relevance_sets import Bed


def test_every_interface_is_timed(gateway, generator, tmp_path):
    bed = Bed(gateway, generator, "demo", limit=5)
    bed.load(small=True)
    times = dict(interfaces.measure(bed, tmp_path, repeats=1))
    assert {"MCP", "Bundle of 100 traces", "gateway search"} <= times.keys()
    assert generator.prompts == []


def test_a_large_log_is_timed_beside_an_empty_one(capsys):
    with large_log.two_logs(400) as gateways:
        large_log.measure(*gateways, 400, repeats=1)
        large, empty = (gateway.services.tree.status().size for gateway in gateways)
    assert large > empty + 300
    assert "over that with an empty log" in capsys.readouterr().out
