import keras
import numpy as np
import pytest
import tensorflow as tf

import maskgan_tf
from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.store.loading import open_model
from maskgan_tf.training import recipe
from maskgan_tf.training.runtime import hardware
from maskgan_tf.training.runtime.optimizer import Optimizer
from maskgan_tf.training.stages import by_name
from maskgan_tf.training.trainers import Curriculum, LikelihoodTrainer, build_trainer
from tests import helpers


def trainer_of(path, stage, **settings):
    config = helpers.tiny(path, path.parent, **settings)
    corpus = load_corpus(config.data)
    trainer = build_trainer(by_name(stage), recipe.settle(config, corpus), corpus)
    trainer.family.initialize(0)
    trainer.begin()
    return trainer


def changed_by(model, action):
    before = model.arrays()
    action()
    return {name for name, value in model.arrays().items() if not np.array_equal(value, before[name])}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {
            "architecture": "paper",
            "attention": "bahdanau",
            "dis_trains_embedding": True,
            "discriminator": "cnn",
            "reward": "monte_carlo",
        },
    ],
    ids=["aligned", "paper"],
)
def test_each_update_changes_exactly_its_own_variables(text_file, settings):
    trainer = trainer_of(text_file, "gan", **settings)
    model, steps, batch, seed = (trainer.family, trainer.steps, trainer.draw(0, 0)[0], np.array([1, 2]))
    # Some weights start at zero, and others get no gradient until those move.
    model.load_matching({name: value + 0.05 for name, value in model.arrays().items()})
    generator = {name for name in model.named_weights() if name.startswith("generator.")}
    others = (model.named_weights().keys() - generator) | ({"generator.embedding.table"} if settings else set())
    assert changed_by(model, lambda: steps.update_discriminator(batch, seed, 0.001, 2.0)) == others
    assert changed_by(model, lambda: steps.update_generator(batch, seed, 0.01, 2.0, -0.7)) == generator
    assert model.trained_by("critic").keys() == {"critic.head.kernel", "critic.head.bias"}


def test_a_frozen_discriminator_stays_as_it_is(text_file):
    trainer = trainer_of(text_file, "gan", dis_train_iterations=0)
    changed = changed_by(trainer.family, lambda: trainer.step(0, 0.0))
    assert {name.split(".")[0] for name in changed} == {"generator"}


@pytest.mark.usefixtures("optimized_graphs")
def test_the_gan_stage_alone_learns_a_toy_grammar(tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(["a b c", "d e f", "g h i"] * 30))
    settings = {
        "stages": "gan",
        "gan_steps": 500,
        "rnn_size": 24,
        "batch_size": 32,
        "sequence_length": 4,
        "validate_every": 500,
        "min_count": 1,
        "valid_path": tmp_path / "a.txt",
    }
    rates = {
        "gan_learning_rate": 0.002,
        "dis_learning_rate": 0.01,
        "dis_keep_prob": 1.0,
        "rl_discount_rate": 0.3,
        "log_every": 50,
    }
    folder = maskgan_tf.train(helpers.tiny(tmp_path / "a.txt", tmp_path / "run", **settings | rates), summarize=False)
    infiller = maskgan_tf.Infiller(open_model(folder), eager_calls=9)
    fills = infiller.fill_many(["a ___ c", "d ___ f", "g h ___", "___ e f", "g <m:2>", "<m:2> c"])
    assert [fill[0].text.lower() for fill in fills] == ["a b c", "d e f", "g h i", "d e f", "g h i", "a b c"]


def test_adam_equals_keras_and_skips_a_gradient_that_is_not_finite():
    ours, theirs = (keras.Variable(np.ones((2, 2), np.float32), name=name) for name in "ab")
    optimizer, reference = (
        Optimizer("o", {"a": ours}, clip=2.0),
        keras.optimizers.Adam(0.1, epsilon=1e-8, global_clipnorm=2.0),
    )
    for step, scale in enumerate([0.1, 5.0, -0.3], 1):
        gradient = tf.constant([[1.0, -2.0], [0.5, 0.0]]) * scale
        optimizer.apply([gradient], tf.constant(0.1), tf.constant(float(step)))
        reference.apply([gradient], [theirs])
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    before = [ours.numpy(), *(v.numpy() for v in optimizer.state().values())]
    for poison in (np.nan, np.inf):
        optimizer.apply([tf.constant([[1.0, poison], [0, 0]])], tf.constant(0.1), tf.constant(4.0))
    np.testing.assert_array_equal([ours.numpy(), *(v.numpy() for v in optimizer.state().values())], before)


def test_xla_takes_the_same_steps(text_file):
    for stage in ("mle", "gan"):
        settings = {"gen_keep_prob": 1.0, "dis_keep_prob": 1.0, "layout": "stream"}
        plain, compiled = (
            trainer_of(text_file, stage, jit_compile=jit, **settings).step(0, 0) for jit in (False, True)
        )
        # XLA draws other random numbers, so only what involves no sample can be equal.
        for name in ("loss", "generator_gradient_norm") if stage == "mle" else ("dis_loss_real",):
            assert compiled[name] == pytest.approx(plain[name], rel=1e-4)
        assert compiled["generator_gradient_norm"] > 0


def test_bfloat16_keeps_float32_weights_and_nearly_the_same_loss(text_file, monkeypatch):
    exact, fast = (trainer_of(text_file, "mle", precision=precision) for precision in ("float32", "bfloat16"))
    assert fast.step(0, 0)["loss"] == pytest.approx(exact.step(0, 0)["loss"], rel=0.01)
    assert {v.dtype for v in fast.family.weights} == {"float32"}
    for native, width, want in [(True, 650, "bfloat16"), (True, 32, "float32"), (False, 650, "float32")]:
        monkeypatch.setattr(hardware, "has_fast_bfloat16", lambda native=native: native)
        assert hardware.compute_for(exact.config.replace(precision="auto", rnn_size=width)).dtype == want


def test_curriculum_and_mask_schedule_reach_the_batches_without_retracing(text_file):
    trainer = trainer_of(
        text_file,
        "mle",
        curriculum_start=2,
        curriculum_window=2,
        learning_rate=0.0,
        is_present_rate_decay=0.5,
        mask_strategy="random",
    )
    steps = [trainer.step(n, n / 120) for n in range(120)]
    lengths = [step["sequence_length"] for step in steps]
    assert lengths == sorted(lengths)
    assert sorted(set(lengths)) == [2, 3, 5, 8]
    assert (
        np.mean([s["is_present_rate"] for s in steps[:5]])
        > 0.3
        > 0.05
        > np.mean([s["is_present_rate"] for s in steps[-20:]])
    )
    assert trainer.steps.update.experimental_get_tracing_count() == 1


def test_the_curriculum_waits_for_convergence():
    curriculum, lengths = Curriculum(4), []
    for loss in [9, 9, 6, 6, 5, 5, 5, 5, 9]:
        curriculum.observe(loss, 0.1, window=2, full_length=20)
        lengths.append(curriculum.length)
    assert lengths == [4] * 7 + [6, 6]


def test_bfloat16_needs_every_gpu_or_a_cpu_with_onednn(tmp_path, monkeypatch):
    (tmp_path / "cpuinfo").write_text("flags : avx2 amx_bf16")
    monkeypatch.setattr(hardware, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: {"compute_capability": gpu})
    cases = [([], "1", True), ([], "0", False), ([(8, 0), (9, 0)], "0", True), ([(8, 0), (7, 5)], "1", False)]
    for gpus, onednn, want in cases:
        monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind, gpus=gpus: gpus)
        monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", onednn)
        assert hardware.has_fast_bfloat16() == want


def test_a_finished_stage_holds_no_weights(text_file, tmp_path, monkeypatch):
    families = []
    monkeypatch.setattr(LikelihoodTrainer, "begin", lambda trainer: families.append(trainer.family))
    maskgan_tf.train(helpers.tiny(text_file, tmp_path / "run", mle_steps=1), summarize=False)
    handles = [weight.value.handle for weight in families[0].weights]
    assert {tf.raw_ops.VariableShape(input=handle).numpy().prod() for handle in handles} == {0}
