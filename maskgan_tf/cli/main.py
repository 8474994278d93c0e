"""The `maskgan` program: picks a command, parses its flags, and turns mistakes into messages."""

import importlib
import logging
import os
import signal
import sys
import time
from collections.abc import Sequence

import maskgan_tf
from maskgan_tf.cli import console
from maskgan_tf.cli.flags import Flags
from maskgan_tf.errors import LostWorkerError, UserError

log = logging.getLogger(__name__)

COMMANDS = {
    "train": "train a model, or resume training",
    "infill": "fill the blanks in your text",
    "correct": "find and mend the wrong words of a text",
    "sample": "write new text",
    "evaluate": "measure a model",
    "export": "write a model file or a SavedModel",
    "serve": "open a model to the browser and to other programs",
    "sweep": "search for good settings",
    "human_eval": "make and tally a blind study",
    "benchmark": "time the training steps",
    "import_checkpoint": "convert a checkpoint of the TF1 original",
    "generate_samples": "the TF1 original's sampler",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs `maskgan COMMAND FLAGS`, and returns the exit status."""
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name == "--version":
        print(maskgan_tf.__version__)
        return 0
    if name not in COMMANDS:
        asked = name in ("-h", "--help", "help")
        listing = "".join(f"  {command:18} {summary}\n" for command, summary in COMMANDS.items())
        opening = "" if asked else f"There is no command {name!r}.\n"
        print(
            f"{opening}usage: maskgan COMMAND [--help]\n\n{listing}", end="", file=sys.stdout if asked else sys.stderr
        )
        return 0 if asked else 2
    os.chdir(os.environ.get("BUILD_WORKING_DIRECTORY", "."))  # `bazel run` starts somewhere else.
    console.set_up()
    if argv is None:  # SIGTERM unwinds as Ctrl-C does, which leaves no scratch files.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    # As a program of its own, the command began with the process, which has done nothing but compute so far.
    flags = Flags(started=time.monotonic() - time.process_time() if argv is None else None)
    command = importlib.import_module(f"maskgan_tf.cli.commands.{name}")
    command.define(flags)
    status = 0
    try:
        if flags.asks_for_help(arguments):
            print(f"{command.__doc__}\n{flags.help(full='--helpfull' in arguments)}")
        else:
            flags.parse(arguments)
            status = command.run(flags) or 0
        sys.stdout.flush()
    except UserError as error:
        log.error("%s", error)
        return 2
    except BrokenPipeError:  # Such as `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        log.error(
            "%s%s. Check the path and the free disk space, then repeat the command.", place, error.strerror or error
        )
        return 2
    except LostWorkerError as error:
        log.error("%s", error)
        os._exit(1)  # An orderly exit would wait for the worker that is gone.
    except KeyboardInterrupt:
        return 130
    return status
