import json
import socket
import time

import pytest

from maskgan_tf import Infiller, train
from maskgan_tf.store.loading import open_model
from maskgan_tf.store.run import Run
from tests import forking, helpers

# SGD and a low limit make the result sensitive to normalisation and clipping, which Adam would hide.
SETTINGS = {
    "layout": "stream",
    "gen_keep_prob": 0.8,
    "optimizer": "sgd",
    "learning_rate": 1.0,
    "grad_clipping": 0.5,
    "schedule": "constant",
}


@pytest.mark.usefixtures("eager_adversarial_steps")
def test_two_replicas_match_one_device(text_file, tmp_path):
    config = helpers.tiny(
        text_file,
        tmp_path / "one",
        stages="mle,gan",
        gan_steps=2,
        gan_learning_rate=0.5,
        discriminator="rnn",
        **SETTINGS,
    )
    process = forking.Training(*helpers.as_flags(config.replace(base_directory=tmp_path / "two", strategy="mirrored")))
    one, two = Run(train(config, summarize=False)), Run(tmp_path / "two")
    errors = process.communicate()[1]
    assert process.returncode == 0, errors
    for stage in ("mle", "gan"):
        helpers.assert_same_arrays(two.checkpoint(stage).arrays, one.checkpoint(stage).arrays, atol=1e-4)


def test_replicas_draw_different_numbers():
    from maskgan_tf.models.noise import Noise

    first, second = (Noise([0, 0], replica, 2).uniform(3).numpy() for replica in range(2))
    assert not set(first) & set(second)


def workers(config):
    with socket.socket() as a, socket.socket() as b:
        for port in (a, b):
            port.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{port.getsockname()[1]}" for port in (a, b)]}
    described = (json.dumps({"cluster": cluster, "task": {"type": "worker", "index": n}}) for n in range(2))
    return [
        forking.Training(
            *helpers.as_flags(config),
            env={"TF_CONFIG": d, "TF_NUM_INTEROP_THREADS": "2", "no_proxy": "127.0.0.1"},
        )
        for d in described
    ]


def test_when_a_worker_dies_the_other_ends_and_both_resume(text_file, tmp_path):
    config = helpers.tiny(
        text_file, tmp_path / "run", strategy="multi_worker", mle_steps=10**6, checkpoint_every=5, **SETTINGS
    )
    run, processes = Run(tmp_path / "run"), workers(config)
    try:
        chief, other = processes
        while chief.returncode is None and len(run.metrics()) < 12:
            time.sleep(0.05)
        other.kill()
        errors = chief.communicate(timeout=180)[1]
        assert chief.returncode != 0
        assert "Another worker has stopped" in errors
        steps = len(run.metrics()) + 5
        config = config.replace(mle_steps=steps, stages="mle,dis", dis_steps=2, discriminator="rnn")
        processes += workers(config)
        for process in processes[2:]:
            errors = process.communicate(timeout=300)[1]
            assert process.returncode == 0, errors
            assert "(mle): resumes" in errors
    finally:
        for process in processes:
            process.kill()
    assert [e["step"] for e in run.metrics()] == [*range(1, steps + 1), 1, 2]
    assert Infiller(open_model(run.path), eager_calls=9).fill("The ___")[0].blanks
