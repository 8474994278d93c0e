"""Serves a model: a playground for the browser, and a JSON API for programs.

  maskgan serve --model=runs/imdb
  maskgan serve --model=imdb.maskgan --host=0.0.0.0 --token=SECRET

It also answers Hugging Face's fill-mask requests and TensorFlow Serving's REST requests. Ctrl-C stops it.
"""

import os
import sys
from typing import Any

from maskgan_tf.cli import console
from maskgan_tf.cli.flags import Flags
from maskgan_tf.serving.settings import TOKEN_VARIABLE, ServerSettings
from maskgan_tf.store.loading import open_model


def define(flags: Flags) -> None:
    flags.add_model()
    flags.add_guidance()
    flags.add_settings(ServerSettings)
    flags.add("seed", int, 0, "Chooses the example that the playground starts with.", low=0, high=2**31 - 1)
    flags.add_json()


def run(flags: Flags) -> None:
    name = flags.required("model")
    from_environment: dict[str, Any] = {"token": os.environ.get(TOKEN_VARIABLE) or None}
    settings = ServerSettings(**from_environment | flags.given_settings(ServerSettings))
    from maskgan_tf.serving import server

    def announce(url: str) -> None:
        if flags["json"]:
            console.print_json({"url": url})
        else:
            print(f"Ready. Open {url} in a browser. Ctrl-C stops the server.")
        sys.stdout.flush()

    with server.claim_port(settings) as listener:  # First, so that a taken port costs no wait.
        # oneDNN keeps a compiled kernel for each shape of batch, which comes to gigabytes and gains little time.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
        console.load_tensorflow()
        from maskgan_tf.inference.graph.tensors import UNTIL_TRACED
        from maskgan_tf.inference.infiller import Infiller

        infiller = Infiller(open_model(name, flags["stage"]), flags["guidance"], UNTIL_TRACED)
        server.serve(infiller, settings, listener, announce, flags["seed"])
