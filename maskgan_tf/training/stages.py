"""The stages of training, in order. Whatever differs between them is an attribute here. Loads no TensorFlow."""

import dataclasses
from dataclasses import dataclass

from maskgan_tf.config import STAGES, Config
from maskgan_tf.objectives.function import TextFunction


@dataclass(frozen=True, kw_only=True)
class Stage:
    """One stage of training.

    Attributes:
        name: as in `--stages`, `--NAME_steps` and the run folder.
        title: what it does, for someone who has not read the paper.
        checks: how often it is checked on held-out text, unless `--validate_every` says.
        time_share: its weight when the stages divide `--max_minutes`.
        adversarial: its networks include the discriminator and the critic.
        causal_only: it trains a plain language model, which sees nothing of the text ahead.
        is_warm_up: it only prepares the stage after it, so it is no use once that one has begun.
        is_required: the user has asked for what it trains, so time is set aside for it.
        follows_curriculum: `--curriculum_start` applies to it.
        reward_function: the user's rule that it trains towards.
    """

    name: str
    title: str
    checks: int
    time_share: int
    adversarial: bool = False
    trains_generator: bool = True
    causal_only: bool = False
    is_warm_up: bool = False
    is_required: bool = False
    follows_curriculum: bool = False
    reward_function: TextFunction | None = None

    def __str__(self) -> str:
        return f"{self.title} ({self.name})"

    def steps(self, config: Config) -> int:
        return getattr(config.training, f"{self.name}_steps") or 0


LM = Stage(name="lm", title="Learning to continue text", checks=2, time_share=3, causal_only=True, is_warm_up=True)
MLE = Stage(name="mle", title="Learning to fill blanks", checks=10, time_share=85, follows_curriculum=True)
DIS = Stage(
    name="dis",
    title="Learning to tell fills from real text",
    checks=1,
    time_share=4,
    adversarial=True,
    trains_generator=False,
    is_warm_up=True,
)
GAN = Stage(
    name="gan", title="Making fills look more real", checks=5, time_share=8, adversarial=True, follows_curriculum=True
)
ALL = (LM, MLE, DIS, GAN)


def chosen_stages(config: Config, reward_function: TextFunction | None = None) -> list[Stage]:
    gan = GAN
    if reward_function:
        title = "Training towards your reward"
        gan = dataclasses.replace(
            GAN, title=title, time_share=40, is_required=True, follows_curriculum=False, reward_function=reward_function
        )
    dis = DIS
    if config.model.has_published_discriminator:
        dis = dataclasses.replace(DIS, time_share=170, is_required=True)
    return [stage for stage in (LM, MLE, dis, gan) if stage.name in config.training.stages]


def by_name(name: str) -> Stage:
    return ALL[STAGES.index(name)]
