"""The settings of the LSTM family."""

from dataclasses import dataclass

from maskgan_tf.models.families import FamilySettings
from maskgan_tf.settings import setting

_SHARING = ("shared", "separate")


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
    discriminator: str = setting(
        "seq2seq",
        "The discriminator's design. Only seq2seq sees where the blanks were; pooled_cnn judges a text as a whole.",
        choices=("seq2seq", "rnn", "bidirectional", "cnn", "pooled_cnn"),
        shapes="discriminator",
    )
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
