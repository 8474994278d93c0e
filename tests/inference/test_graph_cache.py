import dataclasses

import pytest

from maskgan_tf import Infiller
from maskgan_tf.inference.graph import FillGraph
from maskgan_tf.store.model import open_model

TEXTS = ["The plot ___ good.", "The <m:1-2> was <w:g*>.", "<m:0>"]


def caching(model):
    infiller = Infiller(model)
    infiller.traces.keep_in_cache(model, 0.0)
    return infiller


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MASKGAN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("options", [{}, {"decode": "sample", "seed": 1}])
def test_a_cached_graph_is_not_traced_again_and_uses_the_weights_at_hand(trained, monkeypatch, options):
    model = open_model(trained)
    other = dataclasses.replace(model, weights={name: 0.5 * value for name, value in model.weights.items()})
    expected = [Infiller(each).results(TEXTS, 3, **options) for each in (model, other)]
    assert expected[0] != expected[1]
    assert caching(model).results(TEXTS, 3, **options) == expected[0]
    monkeypatch.setattr(FillGraph, "fill", None)
    assert caching(other).results(TEXTS, 3, **options) == expected[1]


def test_another_calibration_gets_its_own_graph(trained):
    model = open_model(trained)
    other = dataclasses.replace(model, card={"quality": {"calibration": {"shift": -3.0}}})
    first, second = (caching(each).fill(TEXTS[0])[0].probability for each in (model, other))
    assert second < first


def test_a_damaged_or_unusable_cache_costs_only_time(trained, cache, monkeypatch):
    model = open_model(trained)
    expected = caching(model).fill(TEXTS[0])
    (graph,) = cache.glob("graph-*/graph.pb")
    graph.write_bytes(graph.read_bytes()[:1000])
    assert caching(model).fill(TEXTS[0]) == expected
    monkeypatch.setenv("MASKGAN_CACHE", str(graph / "below a file"))
    assert caching(model).fill(TEXTS[0]) == expected
