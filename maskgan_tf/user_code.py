"""The user's own Python files. One is run only when a command names it, and never because a run stores its name."""

import contextlib
import hashlib
import importlib.machinery
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from maskgan_tf.errors import FunctionError, UserError

SETTINGS = ("discriminator", "reward")  # Those that may name a file.


class Loaded(NamedTuple):
    function: Callable
    name: str
    path: Path


_provided: dict[str, Callable] = {}


def absolute(named: str) -> str:
    file, _, name = named.strip().rpartition(":")
    return f"{Path(file).expanduser().absolute()}:{name}"


def provide(named: str, setting: str) -> str:
    """Runs the file that a command gave for a setting, so that `provided` finds it. Returns the file's SHA-256."""
    function, _, path = load(named, f"--{setting}")
    _provided[named] = function
    return hashlib.sha256(path.read_bytes()).hexdigest()


def provided(named: str, setting: str) -> Callable:
    if named not in _provided:
        raise UserError(
            f"This model's {setting} is the code in {named}, which only training runs. Leave out --best_of, --rerank "
            "and --guidance."
        )
    return _provided[named]


@contextlib.contextmanager
def blamed(named: str) -> Iterator[None]:
    """Turns an error in the user's code into one that shows their traceback."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{named} failed.\n{own_traceback(error, __file__)}") from error


def load(named: str, flag: str) -> Loaded:
    """Runs the file that "FILE.py:NAME" names. Never pass a name that was stored."""
    file, _, name = named.strip().rpartition(":")
    if not file or not name.isidentifier():
        raise UserError(f"{flag}={named} is not possible: give a file and a function in it, as in rules.py:score.")
    path = Path(file).expanduser().absolute()
    if not path.is_file():
        raise UserError(f"{flag}: there is no file {path}.")
    source = path.read_bytes()
    if str(path.parent) not in sys.path:  # It may import its neighbours, as a script does.
        sys.path.append(str(path.parent))
    importlib.invalidate_caches()
    module = types.ModuleType(_module_name(path))
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses and pickle look it up.
    try:
        with contextlib.redirect_stdout(sys.stderr):
            exec(compile(source, path, "exec"), vars(module))  # With no cached bytecode, an edit always counts.
    except (Exception, SystemExit) as error:
        raise FunctionError(f"{flag}: {path} could not be loaded.\n{own_traceback(error, __file__)}") from error
    function = getattr(module, name, None)
    if not callable(function):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        raise UserError(f"{flag}: {path} has no function {name}. It has: {', '.join(own) or 'none'}.")
    return Loaded(function, name, path)


def _module_name(path: Path) -> str:
    """The name that imports this file, as a `spawn` process pool must; or a new one, if another module has that."""
    spec = importlib.machinery.PathFinder.find_spec(path.stem)
    imported = sys.modules.get(path.stem)
    is_taken = path.stem in sys.builtin_module_names or (imported and getattr(imported, "__file__", None) != str(path))
    return path.stem if spec and spec.origin == str(path) and not is_taken else f"maskgan_function_{path.stem}"


def own_traceback(error: BaseException, *callers: str) -> str:
    """From the first frame that is in none of the files `callers`."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename in callers:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
