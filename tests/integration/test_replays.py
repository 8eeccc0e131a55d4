"""The kit's own replays. If they could not be turned off, every test of equal bytes would pass whatever happened."""

from kit.team import checkout

GATE = "validate:onnx:net"
METRIC = """\
def score(outputs, reference, label):
    open({mark!r}, "w").close()
    return 1.0
"""


def test_a_step_is_replayed_unless_the_test_says_otherwise(colours, tmp_path):
    mark = tmp_path / "scored"
    colours.write("own.py", METRIC.format(mark=str(mark)))
    colours.edit("task =", 'metric = "own:score"\ntask =')
    assert GATE in colours.doit(GATE).built
    mark.unlink()

    assert GATE in checkout(colours, tmp_path / "second").doit(GATE).built
    assert not mark.exists()

    assert GATE in checkout(colours, tmp_path / "third").without_replays().doit(GATE).built
    assert mark.exists()
