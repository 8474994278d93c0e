"""`train`: runs the stages in order, each from the one before, in a folder that it can resume."""

import contextlib
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from maskgan_tf.config import Config, DataConfig
from maskgan_tf.data.corpus import Corpus
from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.data.vocabulary import Vocabulary
from maskgan_tf.errors import UserError
from maskgan_tf.run import Run, Snapshot
from maskgan_tf.training import handover, hardware, recipe
from maskgan_tf.training.budget import Budget
from maskgan_tf.training.cluster import Cluster
from maskgan_tf.training.loop import Job, Listener, StageLoop
from maskgan_tf.training.trainers import trainer_for

log = logging.getLogger(__name__)

Loader = Callable[[DataConfig, Vocabulary | None], Corpus]

_MANY_UNKNOWN = 0.15


def train(config: Config, *, load: Loader = load_corpus, listener: Listener | None = None) -> Path:
    """Trains, or resumes, the stages that `config` names, and returns the run folder.

    Args:
        config: the settings. On a resume, automatic ones keep the run's values.
        load: reads the corpus, with a trained model's vocabulary if there is one to keep.
        listener: called after each validation with the stage, its progress and the figures.

    Raises:
        UserError: for bad data or settings, before anything is changed.
        KeyboardInterrupt: after saving, on Ctrl-C or SIGTERM.
    """
    started = time.monotonic()
    hardware.keep_freed_memory()
    cluster = Cluster(config.training.strategy)
    run = Run(config.run_directory())
    with cluster.watched(), run.locked() if cluster.is_chief else contextlib.nullcontext():
        initial = _initial_run(config, run)
        config = _inheriting(config, run, initial)
        borrows = initial is not None or run.borrows_vocabulary()
        corpus = load(config.data, (initial or run).vocabulary() if borrows else None)
        config = recipe.settle(config, corpus)
        _describe(corpus)
        job = Job(config, corpus, run, cluster, Budget(config, started), threading.Event(), listener)
        start = initial.model(config.training.init_stage) if initial else None
        _check(job, start)
        cluster.wait()
        if cluster.is_chief:
            run.create(config, corpus, borrows)
        with _signals_set(job.stop):
            for stage in job.budget.steps:
                cluster.wait()
                _train_stage(job, stage, start)
        cluster.wait()
    return run.path


def _initial_run(config: Config, run: Run) -> Run | None:
    """The other run to start from, unless this one is under way and no longer needs it."""
    if not config.training.init_from:
        return None
    initial = Run(config.training.init_from)
    if initial.path.resolve() == run.path.resolve():
        run.manifest()
        return None
    return initial if initial.exists() or not (run.exists() and run.stages()) else None


def _inheriting(config: Config, run: Run, initial: Run | None) -> Config:
    """Automatic sizes follow the weights that exist already."""
    stored = run.config() if run.exists() else initial.model(config.training.init_stage).config if initial else None
    if stored is None:
        return config
    values = config.values()
    return config.replace(**{k: stored.values()[k] for k in ("rnn_size", "sequence_length") if values[k] is None})


def _describe(corpus: Corpus) -> None:
    vocabulary, train = corpus.vocabulary, corpus.splits["train"]
    shape = f"{len(train):,} records" if vocabulary.layout == "records" else "one stream"
    log.info(
        "Training text: %s tokens in %s; vocabulary of %s.", f"{train.num_tokens:,}", shape, f"{len(vocabulary):,}"
    )
    if vocabulary.unknown == vocabulary.end:
        return
    held_out = corpus.splits["valid"].counts(len(vocabulary))
    share = max(c[vocabulary.unknown] / max(c.sum() - c[vocabulary.end], 1) for c in (corpus.counts, held_out))
    if share > _MANY_UNKNOWN:
        log.warning(
            "%.0f%% of the tokens are unknown. For text without spaces, such as Chinese, use --tokenizer=char; "
            "otherwise try --tokenizer=wordpiece or a larger --vocab_size.",
            100 * share,
        )


def _check(job: Job, start: Snapshot | None) -> None:
    """Refuses what cannot work while the folder is still untouched."""
    config, run, replicas = job.config, job.run, job.cluster.strategy.num_replicas_in_sync
    if not job.budget.steps:
        raise UserError("Every chosen stage has 0 steps, so there is nothing to train.")
    for size in filter(None, (config.training.batch_size, config.gan.gan_batch_size)):
        if size % replicas:
            raise UserError(f"A batch of {size} cannot be shared equally by {replicas} replicas. Change --batch_size.")
    if start is not None and start.config.model.rnn_size != config.model.rnn_size:
        width = start.config.model.rnn_size
        raise UserError(
            f"{config.training.init_from} has {width} units, so its weights do not fit. Use --rnn_size={width}."
        )
    if not run.exists():
        if any((run.path / name).exists() for name in ("models", "checkpoints", "metrics.jsonl", "tensorboard")):
            raise UserError(f"{run.path} holds results but no run.json. Choose another --base_directory.")
        return
    if not run.has_trained():
        return
    if (
        run.manifest()["corpus"] not in (None, job.corpus.fingerprint())
        or run.vocabulary().tokens != job.corpus.vocabulary.tokens
    ):
        raise UserError(
            f"{run.path} was trained on another corpus, or with other data settings. Repeat those, or "
            f"fine-tune in a new --base_directory with --init_from={run.path}."
        )
    checkpoints = []
    for stage in job.budget.steps:
        if checkpoint := run.checkpoint(stage, quiet=True):
            handover.check_architecture(checkpoint, config, stage in ("dis", "gan"), run)
            checkpoints.append(checkpoint.facts)
        elif earlier := handover.predecessor(run, stage):
            warm_start = config.training.init_from and earlier.config.model.rnn_size == config.model.rnn_size
            if not warm_start:
                handover.check_architecture(earlier, config, False, run)
    job.budget.carry_on(checkpoints)


def _train_stage(job: Job, stage: str, start: Snapshot | None) -> None:
    run, stages = job.run, list(job.budget.steps)
    checkpoint = run.checkpoint(stage)
    outdated = checkpoint is not None and handover.is_outdated(run, checkpoint.facts)
    if checkpoint and not outdated and not job.budget.has_more(stage, checkpoint.facts):
        log.info(
            "%s is already finished, at step %d. Raise --%s_steps to train it further.",
            stage,
            checkpoint.facts["step"],
            stage,
        )
        return
    earlier = None if checkpoint and not outdated else handover.predecessor(run, stage)
    [now], _ = job.cluster.agree([job.budget.clock()])  # Also: all have read before the chief writes.
    if outdated:
        log.info("%s begins again, because the stage before it has been trained further.", stage)
        checkpoint = None
        if job.cluster.is_chief:
            run.set_aside(stage)
    with job.cluster.strategy.scope():
        trainer = trainer_for(stage, job.config, job.corpus)
    origin = {key: earlier.facts[key] for key in ("stage", "digest")} if earlier else None
    loop = StageLoop(job, trainer, origin, job.budget.deadline(stages[stages.index(stage) :], now))
    if checkpoint:
        loop.resume(checkpoint)
    else:
        name = earlier.facts["stage"] if earlier else str(job.config.training.init_from)
        handover.start(trainer.model, stage, job.config, job.corpus.counts, earlier or start, name)
        trainer.begin()
    del checkpoint, earlier
    loop.run()


@contextlib.contextmanager
def _signals_set(stop: threading.Event) -> Iterator[None]:
    """Makes Ctrl-C and SIGTERM ask for a save at the end of the step."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
