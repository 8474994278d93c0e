import dataclasses
import logging

import pytest
import tensorflow as tf

from maskgan_tf.training import trainers, validation
from maskgan_tf.training.runtime import hardware

_BUILT = {}
_FIRST_WEIGHTS = {}


@pytest.fixture
def said(caplog, monkeypatch):
    """What the package logs, the verbose lines included."""
    monkeypatch.setattr(logging.getLogger("maskgan_tf"), "propagate", True)
    caplog.set_level(logging.DEBUG, "maskgan_tf")
    return caplog


@pytest.fixture
def shared_graphs(monkeypatch):
    """Lets the trainers of all tests share their networks and traced graphs, which take most of the time.

    Every variable is put back as it was built, so a stage still gets nothing but what it loads.
    """

    def share(module, name, key_of):
        build = getattr(module, name)

        def shared(*arguments, **options):
            key = (name, *key_of(*arguments, **options))
            if key not in _BUILT:
                _BUILT[key] = build(*arguments, **options)
            return _BUILT[key]

        monkeypatch.setattr(module, name, shared)

    def in_graph(config):
        names = ("optimizer", "weight_decay", "grad_clipping", "gen_keep_prob", "sampled_softmax", "jit_compile")
        return [getattr(config.training, name) for name in names]

    def of_family(config, corpus, adversarial):
        return (
            config.model,
            corpus.vocabulary.to_json(),
            hardware.compute_for(config),
            adversarial,
            config.training.seed,
        )

    def of_likelihood(family, generator, config, carry):
        return id(family), generator.causal_only, str(tf.nest.map_structure(len, carry)), *in_graph(config)

    def of_adversarial(objective, config, trains_generator):
        gan = dataclasses.replace(config.gan, gan_learning_rate=0)
        return id(objective.family), objective.has_user_reward, trains_generator, gan, *in_graph(config)

    def of_scorer(generator, vocabulary, length, carry):
        return id(getattr(generator, "generator", generator)), generator.causal_only, length, carry

    def zero(variables, strategy):
        for variable in variables:
            variable.assign(tf.zeros(variable.shape, variable.dtype))

    share(trainers, "build_family", of_family)
    share(trainers, "LikelihoodSteps", of_likelihood)
    share(trainers, "AdversarialSteps", of_adversarial)
    share(validation, "LikelihoodScorer", of_scorer)
    shared_family = trainers.build_family

    def as_built(*arguments, **options):
        family = shared_family(*arguments, **options)
        family.load_matching(_FIRST_WEIGHTS.setdefault(id(family), family.arrays()))
        return family

    monkeypatch.setattr(trainers, "build_family", as_built)
    monkeypatch.setattr(hardware, "free", zero)
