"""The settings of each family of models. They choose the family, so this module loads no TensorFlow."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from maskgan_tf.errors import UserError
from maskgan_tf.settings import FROM_FILE, PUBLISHED, Settings, form_of, setting

HUB_PREFIX = "hf://"
BETTER_DISCRIMINATOR = "distilbert/distilbert-base-uncased"  # What messages recommend.
MAX_NEIGHBOUR_COUNTS = 1_000_000
TRAINED_LAYERS = 4
ADAPTER_RANK = 16
_BASE_LAYERS = 12  # Of BERT-base. A model with more counts as deep.
_MAX_PRETRAINED_LAYERS = 128
_SHARING = ("shared", "separate")


@dataclass(frozen=True, kw_only=True)
class FamilySettings(Settings):
    """The settings of one family. Giving a setting that only this family has selects it."""

    is_pretrained: ClassVar[bool] = False  # Whether the family starts from a published model.

    discriminator: str = setting(
        "seq2seq",
        "The network that tells the generator's text from real text. A published masked model, such as "
        f"{HUB_PREFIX}{BETTER_DISCRIMINATOR}, knows more than the generator and improves its samples. seq2seq is the "
        "paper's, which is built like the generator. The other designs are for the LSTM, and a file holds your own.",
        choices=("seq2seq", "rnn", "bidirectional", "cnn", "pooled_cnn", PUBLISHED, FROM_FILE),
        shapes="discriminator",
    )
    dis_trained_layers: int = setting(
        2, "How many top layers of a published discriminator learn; with 0, only its head does.", low=0, high=128
    )
    # These are recorded for a published discriminator, and not chosen.
    dis_sizes: str | None = setting(None, "", shapes="discriminator")
    dis_vocabulary_bytes: int | None = setting(None, "", low=1, high=2**27, shapes="discriminator")

    @property
    def has_published_discriminator(self) -> bool:
        return form_of(self.discriminator) == PUBLISHED

    @property
    def has_builtin_discriminator(self) -> bool:
        """Whether the family makes the discriminator, which may then share the generator's weights."""
        return form_of(self.discriminator) is None

    @property
    def published_discriminator_sizes(self) -> "Sizes":
        return _recorded_sizes(self.dis_sizes or "")

    def with_default_discriminator(self) -> Self:
        return dataclasses.replace(self, discriminator="seq2seq", dis_sizes=None, dis_vocabulary_bytes=None)

    @property
    def is_slow_to_optimize(self) -> bool:
        """Whether TensorFlow takes longer to optimize the graph of a training step than that saves."""
        return False

    def starts_from(self) -> str | None:
        """The model that a new run of this family begins with, named as for `--init_from`."""
        return None

    def shape(self, with_discriminator: bool) -> dict[str, object]:
        """The settings that trained weights depend on."""
        networks = ("generator", "discriminator") if with_discriminator else ("generator",)
        fields = dataclasses.fields(self)
        return {each.name: getattr(self, each.name) for each in fields if each.metadata["shapes"] in networks}


@dataclass(frozen=True, kw_only=True)
class LstmSettings(FamilySettings):
    """A model that is trained from scratch."""

    architecture: str = setting(
        "aligned",
        "The LSTM's design. aligned: a two-way encoder, read position by position. paper: one-way, with attention.",
        choices=("aligned", "paper"),
        shapes="generator",
    )
    rnn_size: int | None = setting(
        None, "Width of the LSTMs and the embedding (auto: to suit the corpus).", low=2, high=4096, shapes="generator"
    )
    num_layers: int = setting(1, "Layers in each of the generator's LSTMs.", low=1, high=8, shapes="generator")
    attention: str = setting(
        "luong",
        "The kind of attention in --architecture=paper.",
        choices=("luong", "bahdanau", "none"),
        shapes="generator",
    )
    encoder_embedding: str = setting(
        "shared", "Whether the encoder shares the decoder's embedding.", choices=_SHARING, shapes="generator"
    )
    recurrent_dropout: bool = setting(False, "Apply dropout to the LSTMs' recurrent state as well as their input.")
    dis_rnn_size: int | None = setting(
        None, "Width of the discriminator (auto: --rnn_size).", low=2, high=4096, shapes="discriminator"
    )
    dis_num_layers: int | None = setting(
        None, "Layers in each of the discriminator's LSTMs (auto: --num_layers).", low=1, high=8, shapes="discriminator"
    )
    dis_embedding: str = setting(
        "shared",
        "Whether the discriminator shares the generator's embedding, which it cannot at another width.",
        choices=_SHARING,
        shapes="discriminator",
    )
    dis_word_head: bool | None = setting(
        None,
        "Let the discriminator score every word at once (auto: by default, and for --reward=full_vocabulary).",
        shapes="discriminator",
    )

    @property
    def scores_words(self) -> bool:
        return bool(self.dis_word_head) or (self.architecture == "aligned" and self.discriminator == "seq2seq")

    def shape(self, with_discriminator: bool) -> dict[str, object]:
        shape = super().shape(with_discriminator)
        if with_discriminator:  # What the automatic settings come to.
            shape["dis_rnn_size"] = self.dis_rnn_size or self.rnn_size
            shape["dis_num_layers"] = self.dis_num_layers or self.num_layers
            shape["dis_word_head"] = self.scores_words
        return shape


@dataclass(frozen=True, kw_only=True)
class OriginalSettings(LstmSettings):
    """Defects of the TF1 original, which imported models keep."""

    encoder_reads: str = setting(
        "targets",
        "What the paper's encoder reads: the window (targets), or the window one token earlier (inputs).",
        choices=("targets", "inputs"),
        shapes="generator",
    )
    label_every_step: bool = setting(
        True, "Add the label to each input of the decoder, and not only the first.", shapes="generator"
    )
    critic_context: bool = setting(True, "Let the critic see the masked text and the mask.", shapes="discriminator")


@dataclass(frozen=True)
class Sizes:
    """A published Transformer's dimensions and design. The defaults are BERT's.

    Attributes:
        norm: "layer" for LayerNorm, or "rms" for RMSNorm.
        norm_first: whether a norm comes before attention and the feed-forward layer, and not after their sums.
        biases: whether the dense layers and LayerNorm have biases.
        activation: "gelu", "gelu_tanh" (GPT-2's approximation) or "silu".
        gated: whether the activation is multiplied by a second projection (Shazeer, 2020).
        key_heads: the heads of keys and values, where groups of query heads share them; 0 for one each.
        rotary_base: of rotary positions (Su et al., 2021); 0 if positions have an embedding.
        local_layers: the layers that attend only within `local_reach` positions each way, with `local_rotary_base`.
    """

    layers: int
    width: int
    heads: int
    inner_width: int
    positions: int
    pieces: int
    epsilon: float
    norm: str = "layer"
    norm_first: bool = False
    biases: bool = True
    activation: str = "gelu"
    gated: bool = False
    key_heads: int = 0
    rotary_base: float = 0.0
    local_layers: Sequence[int] = ()
    local_reach: int = 0
    local_rotary_base: float = 0.0

    def __post_init__(self) -> None:
        counts = (self.layers, self.width, self.heads, self.inner_width, self.positions, self.pieces)
        if not all(isinstance(count, int) and count > 0 for count in counts):
            raise ValueError("every size must be a positive whole number")
        if self.layers > _MAX_PRETRAINED_LAYERS or self.width % self.heads or not 0 <= self.epsilon < 1:
            raise ValueError("no Transformer has these sizes")
        if self.key_heads < 0 or self.heads % (self.key_heads or 1) or (self.rotary_base and self.head_width % 2):
            raise ValueError("no Transformer has these heads")
        if self.norm not in ("layer", "rms") or self.activation not in ("gelu", "gelu_tanh", "silu"):
            raise ValueError("the norm or the activation is unknown")

    @property
    def is_deep(self) -> bool:
        return self.layers > _BASE_LAYERS

    @property
    def head_width(self) -> int:
        return self.width // self.heads

    @property
    def key_width(self) -> int:
        """Of a position's keys, over all their heads. Its values have the same."""
        return (self.key_heads or self.heads) * self.head_width

    def to_json(self) -> str:
        """Without the defaults, so that a model keeps its record when a design is added."""
        values = {each: getattr(self, each.name) for each in dataclasses.fields(self)}
        return json.dumps({each.name: value for each, value in values.items() if value != each.default})


@dataclass(frozen=True, kw_only=True)
class PretrainedSettings(FamilySettings):
    """A model that starts from a pretrained one. The settings with no help are recorded, not chosen."""

    is_pretrained = True

    pretrained: str | None = setting(
        None,
        "Start from this pretrained model, by its Hugging Face name or its folder: such as "
        "answerdotai/ModernBERT-base to fill blanks, or distilbert/distilgpt2 to write. Best for small corpora "
        "of ordinary language.",
        shapes="generator",
    )
    trained_layers: int | None = setting(
        None,
        f"How many of the pretrained model's top layers learn (auto: {TRAINED_LAYERS}, or to suit one that writes).",
        low=1,
        high=64,
        shapes="generator",
    )
    pretrained_revision: str | None = setting(None, "", shapes="generator")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.has_builtin_discriminator and self.discriminator != "seq2seq":
            raise UserError(f"--discriminator={self.discriminator} is a design for the LSTM, and not for --pretrained.")

    def starts_from(self) -> str | None:
        return self.pretrained and HUB_PREFIX + self.pretrained.removeprefix(HUB_PREFIX)


@dataclass(frozen=True, kw_only=True)
class MaskedLmSettings(PretrainedSettings):
    """It starts from a model that fills masks, such as BERT."""

    adapter_rank: int | None = setting(
        None,
        f"The rank of the small updates (LoRA) by which the other layers learn; 0 for none (auto: {ADAPTER_RANK} in a "
        f"model of over {_BASE_LAYERS} layers, unless --trained_layers is given).",
        low=0,
        high=256,
        shapes="generator",
    )
    neighbour_counts: int | None = setting(
        None,
        "Most counts of neighbouring words that a pretrained model keeps from the corpus; 0 for none (auto: all).",
        low=0,
        high=MAX_NEIGHBOUR_COUNTS,
        shapes="generator",
    )
    pretrained_sizes: str | None = setting(None, "", shapes="generator")

    @property
    def sizes(self) -> Sizes:
        return _recorded_sizes(self.pretrained_sizes)

    @property
    def is_slow_to_optimize(self) -> bool:
        return self.sizes.is_deep


@dataclass(frozen=True, kw_only=True)
class CausalLmSettings(PretrainedSettings):
    """It starts from a left-to-right model, such as GPT-2. That model's own settings select this family."""

    causal_sizes: str | None = setting(None, "", shapes="generator")

    @property
    def sizes(self) -> Sizes:
        return _recorded_sizes(self.causal_sizes)


def _recorded_sizes(record: str | None) -> Sizes:
    if record is None:
        raise UserError(
            "--trained_layers, --adapter_rank and --neighbour_counts are for a model named with --pretrained."
        )
    try:
        return Sizes(**json.loads(record))
    except (TypeError, ValueError):
        raise UserError("The model's record of its sizes is damaged. Restore it from a copy.") from None
