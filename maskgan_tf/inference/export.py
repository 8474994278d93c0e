"""A self-contained SavedModel: strings in, strings out."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import tensorflow as tf

from maskgan_tf.errors import UserError
from maskgan_tf.inference import blanks
from maskgan_tf.inference.beam import NEVER, Sampler
from maskgan_tf.inference.blanks import ABSENT, HIDDEN, Slots
from maskgan_tf.inference.decoding import Decoding
from maskgan_tf.inference.filler import Filled, Filler
from maskgan_tf.run import Run


def export(
    run: Run,
    output: Path,
    stage: str | None = None,
    blank: str | None = None,
    label: str | None = None,
    with_discriminator: bool = False,
    only: Sequence[str] = (),
) -> None:
    """Writes the SavedModel to `output`, replacing an earlier export there and nothing else."""
    ours = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}
    if output.exists() and (output.is_file() or not {path.name for path in output.iterdir()} <= ours):
        raise UserError(f"{output} already holds something else. Choose a new --output folder.")
    filler = Filler(run.model(stage), run.vocabulary(), with_discriminator)
    module = tf.Module()
    module.codec = filler.codec
    module.weights = [v.value for name, v in filler.model.named().items() if not name.startswith("critic.")]
    signatures = _signatures(filler, blanks.marker_pattern(blank), filler.vocabulary.label_id(label))
    if unknown := set(only) - signatures.keys():
        raise UserError(f"There is no signature {unknown.pop()!r}. Choose --signatures from: {', '.join(signatures)}.")
    signatures = {name: signatures[name] for name in only or signatures}
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".export-") as scratch:
        fresh = Path(scratch, "model")
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, str(fresh), signatures, options)
        shutil.rmtree(output, ignore_errors=True)
        fresh.rename(output)


def _signatures(filler: Filler, marker: str, label: int) -> dict[str, Callable]:
    signatures, beam_size = {}, Decoding().beam_size

    def signature(**specs: tuple[tf.DType, Sequence[int | None]]) -> Callable:
        def register(function: Callable) -> None:
            inputs = [tf.TensorSpec(shape, dtype, name) for name, (dtype, shape) in specs.items()]
            signatures[function.__name__] = tf.function(function, input_signature=inputs, autograph=False)

        return register

    def labels(rows: tf.Tensor) -> tf.Tensor:
        return tf.fill(tf.shape(rows)[:1], label)

    def checked(problems: tf.Tensor, results: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(problems == ""), [problems[problems != ""]])]):
            return {name: tf.identity(value) for name, value in results.items()}

    texts, count, number = (tf.string, [None]), (tf.int32, ()), (tf.float32, ())

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string), tf.TensorSpec([], tf.int32)], autograph=False)
    def beam(text: tf.Tensor, width: tf.Tensor) -> Filled:
        return filler.fill(text, marker, labels(text), tf.constant(filler.ordinary), width, None)

    def sampler(temperature: tf.Tensor, seed: tf.Tensor) -> Sampler:
        return Sampler(
            tf.maximum(temperature, 1e-3), tf.constant(0), tf.constant(1.0), tf.cast(tf.stack([seed, 0]), tf.int64)
        )

    @signature(text=texts)
    def serving_default(text: tf.Tensor) -> dict[str, tf.Tensor]:
        filled = beam(text, beam_size)
        return checked(filled.problem, {"text": filled.texts[:, 0]})

    @signature(text=texts, num_fills=count)
    def fills(text: tf.Tensor, num_fills: tf.Tensor) -> dict[str, tf.Tensor]:
        filled = beam(text, tf.maximum(num_fills, beam_size))
        exists = filled.scores > NEVER
        results = {
            "text": tf.where(exists, filled.texts, ""),
            "blanks": tf.where(exists[..., None], filled.blanks, ""),
            "score": filled.scores,
        }
        return checked(filled.problem, {name: value[:, :num_fills] for name, value in results.items()})

    @signature(text=texts, temperature=number, seed=count)
    def sample_fills(text: tf.Tensor, temperature: tf.Tensor, seed: tf.Tensor) -> dict[str, tf.Tensor]:
        filled = filler.fill(
            text, marker, labels(text), tf.constant(filler.ordinary), tf.constant(1), sampler(temperature, seed)
        )
        return checked(filled.problem, {"text": filled.texts[:, 0], "score": filled.scores[:, 0]})

    @signature(prompt=texts, length=count, temperature=number, seed=count)
    def sample(prompt: tf.Tensor, length: tf.Tensor, temperature: tf.Tensor, seed: tf.Tensor) -> dict[str, tf.Tensor]:
        text, problems = filler.write(
            prompt, length, labels(prompt), tf.constant(filler.ordinary), sampler(temperature, seed)
        )
        return checked(problems, {"text": text})

    @signature(ids=(tf.int32, [None, None]))
    def fill_ids(ids: tf.Tensor) -> dict[str, tf.Tensor]:
        tokens = tf.pad(tf.where(ids < HIDDEN, ABSENT, ids), [[0, 0], [0, 1]], constant_values=ABSENT)
        slots = Slots.fixed(tokens, tokens == HIDDEN)
        filled, scores = filler.search(slots, labels(ids), tf.constant(filler.ordinary), tf.constant(beam_size), None)
        return {"ids": tf.where(ids == HIDDEN, filled[:, 0, :-1], ids), "score": scores[:, 0]}

    @signature()
    def vocabulary() -> dict[str, tf.Tensor]:
        return {"tokens": tf.constant(filler.vocabulary.tokens)}

    if filler.model.adversarial:

        @signature(text=texts)
        def looks_real(text: tf.Tensor) -> dict[str, tf.Tensor]:
            return dict(zip(("tokens", "probability"), filler.looks_real(text, labels(text)), strict=True))

    return signatures
