"""The usage examples in the docstrings give what they show."""

import doctest
import importlib
import inspect

import pytest

from maskgan_tf import Infiller
from maskgan_tf.inference.options import Decoding, Sampling
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.inference.templates import Cloze
from tests import helpers, tiny_bert

MODULES = [
    f"maskgan_tf.{path.relative_to(helpers.ROOT / 'maskgan_tf').with_suffix('').as_posix().replace('/', '.')}"
    for path in sorted((helpers.ROOT / "maskgan_tf").rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.fixture(scope="module")
def names(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    infiller = helpers.eager_infiller(trained)
    before, hidden, after = infiller.runtime.ids(["The plot", "was", "good."])
    return {
        "run_folder": trained,
        "folder": folder,
        "infiller": infiller,
        "runtime": infiller.runtime,
        "bert": helpers.eager_infiller(f"hf://{tiny_bert.write(folder / 'bert')}").runtime,
        "cloze": Cloze([before, after], [hidden], infiller.tokenizer.end),
        "Decoding": Decoding,
        "Sampling": Sampling,
    }


@pytest.mark.parametrize("module", MODULES)
def test_the_examples_give_what_they_show(module, names):
    assert doctest.testmod(importlib.import_module(module), extraglobs=names, verbose=False).failed == 0


@pytest.mark.parametrize("front", [Infiller, Runtime])
def test_every_public_method_has_an_example(front):
    methods = {name: each for name, each in inspect.getmembers(front, inspect.isroutine) if not name.startswith("_")}
    assert [name for name, each in methods.items() if ">>> " not in (each.__doc__ or "") and name != "corrector"] == []
