"""Writes new text, one sample a line.

maskgan sample --model=runs/imdb --count=5 --temperature=0.8 --prompt="This film"
"""

from maskgan_tf.cli import console
from maskgan_tf.cli.flags import Flags
from maskgan_tf.inference.decoding import Sampling
from maskgan_tf.run import Run


def define(flags: Flags) -> None:
    flags.add_model()
    flags.add_guidance()
    flags.add("count", int, 5, "How many samples.", low=0)
    flags.add("length", int, None, "Most tokens after the prompt (auto: the training length).", low=1)
    flags.add("prompt", str, "", "Text to go on from.")
    flags.add_settings(Sampling)
    flags.add_json()


def run(flags: Flags) -> None:
    folder = Run(flags.required("model"))
    folder.manifest()
    console.load_tensorflow()
    from maskgan_tf.inference.infiller import Infiller

    infiller = Infiller(folder, flags["stage"], flags["guidance"])
    for text in infiller.sample_many(
        flags["count"], flags["length"], flags["prompt"], **flags.given_settings(Sampling)
    ):
        if flags["json"]:
            console.print_json({"text": text})
        else:
            print(" ".join(filter(None, text.split("\n"))))
