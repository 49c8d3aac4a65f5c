"""The reference must be right for the packing run's ratios to mean anything."""

import pytest

from tests.bench import packing
from tests.bench.packing import Size

NODES = [Size(8000, 1024, 4), Size(8000, 1024, 2)]


@pytest.mark.parametrize("place", [packing.best_fit, packing.usher])
def test_a_small_pod_leaves_the_large_node_whole(place):
    assert place(NODES, [Size(1000, 1, 1), Size(1000, 1, 4), Size(1000, 1, 2)]) == pytest.approx(5 / 6)


def test_best_fit_strands_gpus_that_usher_keeps():
    pods = [Size(1000, 1, 1), Size(7000, 1, 0), Size(1000, 1, 1), Size(1000, 1, 2)]
    nodes = [Size(8000, 1024, 2), Size(16000, 1024, 2)]
    assert (packing.best_fit(nodes, pods), packing.usher(nodes, pods)) == (2 / 4, 1)


def test_it_is_skipped_without_the_traces(tmp_path, capsys):
    assert list(packing.figures(tmp_path, 1)) == []
    assert "skipped" in capsys.readouterr().err
