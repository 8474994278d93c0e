"""The stages of training, in order. Whatever differs between them is an attribute here."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from maskgan_tf.config import STAGES, Config
from maskgan_tf.data.corpus import Corpus
from maskgan_tf.objectives.function import TextFunction
from maskgan_tf.settings import settled
from maskgan_tf.training.control.selection import BestPerplexity, CollapseGuard, Selection
from maskgan_tf.training.rewarded.checks import RewardValidator
from maskgan_tf.training.rewarded.guard import RewardGuard
from maskgan_tf.training.rewarded.trainer import RewardTrainer
from maskgan_tf.training.trainers import AdversarialTrainer, LikelihoodTrainer, Trainer
from maskgan_tf.training.validation import Validator


@dataclass(frozen=True, kw_only=True)
class Stage:
    """Costs are in multiples of the same cost in `mle`, and predict a stage's time from what has been measured.

    Attributes:
        name: as in `--stages`, `--NAME_steps` and the run folder.
        title: what it does, for someone who has not read the paper.
        selection: decides which weights become its model.
        validator: measures them for it.
        reward_function: the user's rule that it trains towards.
        blind: it trains a plain language model, which sees nothing of the text ahead.
        is_warm_up: it only prepares the stage after it, so it is no use once that one has begun.
        follows_curriculum: `--curriculum_start` applies to it.
        checks: how often it is checked on held-out text, unless `--validate_every` says.
        priority: against the clock, the highest among the chosen stages is the one that is never skipped.
        start_up_cost: of building and tracing it.
        check_cost: of the checks and saves that it cannot do without.
    """

    name: str
    title: str
    trainer: type[Trainer]
    selection: type[Selection]
    validator: type[Validator] = Validator
    reward_function: TextFunction | None = None
    trains_generator: bool = True
    blind: bool = False
    is_warm_up: bool = False
    follows_curriculum: bool = False
    checks: int
    priority: int
    start_up_cost: float = 1.0
    check_cost: float = 1.0
    step_cost: Callable[[Config], float] = lambda _: 1.0

    def __str__(self) -> str:
        return f"{self.title} ({self.name})"

    @property
    def adversarial(self) -> bool:
        """Whether its networks include the discriminator and the critic."""
        return self.trainer.adversarial

    def steps(self, config: Config) -> int:
        return getattr(config.training, f"{self.name}_steps") or 0

    def build(self, config: Config, corpus: Corpus) -> Trainer:
        return self.trainer(self, config, corpus)


def _discriminator_step_cost(config: Config) -> float:
    return 2 * _relative_batch(config)


def _gan_step_cost(config: Config) -> float:
    gan = config.gan
    completions = (
        gan.monte_carlo_rollouts * settled(config.training.sequence_length) if gan.reward == "monte_carlo" else 0
    )
    generator = (2.5 + completions / 2) * gan.num_rollouts * _relative_batch(config)
    return generator + gan.dis_train_iterations * _discriminator_step_cost(config)


def _relative_batch(config: Config) -> float:
    size = settled(config.training.batch_size)
    return (config.gan.gan_batch_size or size) / size


LM = Stage(
    name="lm",
    title="Learning to continue text",
    trainer=LikelihoodTrainer,
    selection=BestPerplexity,
    blind=True,
    is_warm_up=True,
    checks=2,
    priority=2,
)
MLE = Stage(
    name="mle",
    title="Learning to fill blanks",
    trainer=LikelihoodTrainer,
    selection=BestPerplexity,
    follows_curriculum=True,
    checks=10,
    priority=3,
)
DIS = Stage(
    name="dis",
    title="Learning to tell fills from real text",
    trainer=AdversarialTrainer,
    selection=Selection,
    trains_generator=False,
    is_warm_up=True,
    checks=1,
    priority=0,
    start_up_cost=2.0,
    step_cost=_discriminator_step_cost,
)
GAN = Stage(
    name="gan",
    title="Making fills look more real",
    trainer=AdversarialTrainer,
    selection=CollapseGuard,
    follows_curriculum=True,
    checks=5,
    priority=1,
    start_up_cost=4.0,
    check_cost=4.0,
    step_cost=_gan_step_cost,
)
ALL = (LM, MLE, DIS, GAN)


def rewarded_gan(function: TextFunction) -> Stage:
    """The gan stage of a run that is trained towards the user's rule."""
    return dataclasses.replace(
        GAN,
        title="Training towards your reward",
        trainer=RewardTrainer,
        selection=RewardGuard,
        validator=RewardValidator,
        reward_function=function,
        follows_curriculum=False,
    )


def chosen_stages(config: Config, reward_function: TextFunction | None = None) -> list[Stage]:
    stages = (LM, MLE, DIS, rewarded_gan(reward_function)) if reward_function else ALL
    return [stage for stage in stages if stage.name in config.training.stages]


def by_name(name: str) -> Stage:
    return ALL[STAGES.index(name)]
