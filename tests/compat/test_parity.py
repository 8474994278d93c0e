"""The networks and losses that training uses, against the numbers of the TF1 original."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from maskgan_tf import Infiller
from maskgan_tf.compat import importing, tf1_checkpoint
from maskgan_tf.decoding import rollout
from maskgan_tf.decoding.rollout import Rollout
from maskgan_tf.models.lstm.original import OriginalFamily
from maskgan_tf.objectives import losses
from maskgan_tf.objectives.adversarial import Adversarial
from maskgan_tf.objectives.losses import likelihood_loss
from maskgan_tf.store.run import Run
from tests import helpers

REFERENCE = Path(__file__).parent / "reference"


def batch_of(fields):
    return helpers.batch_of(
        np.column_stack([np.array(fields["inputs"])[:, 0], fields["targets"]]), ~np.array(fields["present"])
    )


@pytest.fixture(scope="module", params=["luong_shared", "luong_dis_shared", "bahdanau_unshared", "no_attention"])
def case(request, tmp_path_factory):
    folder, want = (
        tmp_path_factory.mktemp("case"),
        json.loads((REFERENCE / request.param / "expected.json").read_text()),
    )
    (folder / "vocab.txt").write_text("".join(f"w{n}\n" for n in range(want["flags"]["vocab_size"])))
    run = Run(folder / "run")
    importing.store(run, *importing.convert(str(REFERENCE / request.param / "model.ckpt"), folder / "vocab.txt", None))
    config = run.config().replace(
        rl_discount_rate=want["hparams"]["rl_discount_rate"],
        advantage_clipping=want["flags"]["advantage_clipping"],
        gan_keep_prob=1,
        dis_keep_prob=1,
    )
    model, batch = OriginalFamily(config.model, run.vocabulary(), adversarial=True), batch_of(want)
    assert set(model.load_matching(run.model().arrays)) == model.named_weights().keys()
    fake = Rollout(tf.constant(want["sampled"]["fake_sequence"])[:, None], batch.missing[:, None])
    game = Adversarial(model, config.gan)
    return SimpleNamespace(
        want=want, run=run, model=model, batch=batch, fake=fake, game=game, blanks=float(batch.missing.numpy().sum())
    )


def close(got, want):
    assert np.all(np.abs(np.reshape(got, np.shape(want)) - np.array(want)) <= 1e-5 * np.maximum(1, np.abs(want)))


def close_gradients(case, tape, loss, optimizer, want):
    got, covered = helpers.gradients(tape, loss, case.model.trained_by(optimizer)), set()
    for name, norm in want["norms"].items():
        ours = tf1_checkpoint.renamed({name: np.zeros(case.want["variables"][name])})
        close(np.sqrt(sum(np.square(got[part]).sum() for part in ours)), norm)
        covered |= ours.keys()
    assert covered == got.keys()
    for name, values in tf1_checkpoint.renamed({k: np.array(v) for k, v in want["values"].items()}).items():
        close(got[name], values)


def all_logits(case, tokens):
    generator, batch = case.model.generator, case.batch
    return generator(generator.encode(batch), tokens, tf.ones_like(tokens, tf.bool))


def test_teacher_forcing(case):
    want, batch, generator = case.want["teacher_forced"], case.batch, case.model.generator
    close(all_logits(case, batch.targets[:, None]), want["logits"])
    with tf.GradientTape() as tape:
        total, _ = likelihood_loss(generator, batch)
        loss = total / batch.missing.numpy().size
    close(-helpers.log_probs(generator, batch), want["masked_cross_entropy"])
    close(total / case.blanks, want["avg_log_perplexity"])
    close(loss, want["gen_loss"])
    close_gradients(case, tape, loss, "generator", want["gen_gradients"])


def test_discriminator_and_critic(case):
    want, batch, everywhere = case.want["sampled"], case.batch, tf.ones_like(case.fake.chosen)
    close(case.model.discriminator(batch, batch.targets[:, None], everywhere).logits, want["dis_logits_real"])
    verdict = case.model.discriminator(batch, case.fake.tokens, everywhere)
    close(verdict.logits, want["dis_logits_fake"])
    close(case.model.critic(verdict, case.game.horizon(batch)), want["critic_values"])
    with tf.GradientTape(persistent=True) as tape:
        dis_loss, critic_loss, sums = case.game.discriminator_losses(batch, case.fake, None)
        both = (dis_loss + critic_loss) / case.blanks
    for name in ("dis_loss_fake", "dis_loss_real", "dis_loss", "critic_loss"):
        close(sums[name] / case.blanks, want[name])
    close_gradients(case, tape, both, "discriminator", want["dis_gradients"])
    close_gradients(case, tape, both, "critic", want["critic_gradients"])


def test_reinforce(case):
    want, batch = case.want["sampled"], case.batch
    close(all_logits(case, case.fake.tokens), want["logits"])
    with tf.GradientTape() as tape:
        context = case.game.encode(batch, helpers.noise())
        feedback = case.game.feedback(batch, context, case.fake, helpers.noise())
        loss, signal, _ = case.game.generator_loss(batch, context, case.fake, feedback, 0.0)
    close(signal.rewards, want["rewards"])
    close(signal.returns, want["cumulative_rewards"])
    close(signal.advantages, want["advantages"])
    close(
        -losses.reinforce_loss(tf.constant(want["log_probs"]), signal.advantages[:, 0], batch.missing),
        want["gen_objective"],
    )
    close(-loss, sum(want["gen_objective"]))
    close_gradients(case, tape, loss, "generator", want["gen_gradients"])


def test_carried_state(case):
    want, generator = case.want["next_batch"], case.model.generator
    state = generator.read_window(case.batch, carry=generator.first_carry(len(want["inputs"])))[1]
    batch = batch_of(want)
    total, final = likelihood_loss(generator, batch, carry=state)
    close(total / batch.missing.numpy().sum(), want["avg_log_perplexity"])
    for got, layers in ((state, want["initial_state"]), (final, want["final_state"])):
        close(got, [[layer["h"], layer["c"]] for layer in layers])


def test_greedy_fills_in_training_and_from_text(case):
    generator, batch, want = case.model.generator, case.batch, case.want["greedy_sequence"]
    assert (
        rollout.sample(generator, generator.encode(batch), batch, helpers.noise(), None, 1e-7)
        .tokens[:, 0]
        .numpy()
        .tolist()
        == want
    )
    rows = zip(case.want["inputs"], case.want["targets"], case.want["present"], strict=True)
    texts = [
        " ".join([f"w{x[0]}", *(f"w{t}" if p else "<m>" for t, p in zip(y, present, strict=True))])
        for x, y, present in rows
    ]
    fills = Infiller.load(case.run.path).fill_many(texts, decode="greedy")
    assert [[int(word[1:]) for word in fill[0].text.split()[1:]] for fill in fills] == want
