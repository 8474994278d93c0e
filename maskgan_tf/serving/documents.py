"""The routes by which the playground opens a document or a table, and gets it back with the user's changes."""

import base64
import contextlib
import functools
import io
from collections.abc import Iterator
from pathlib import Path

from fastapi import APIRouter, Response

from maskgan_tf import files
from maskgan_tf.data import tables
from maskgan_tf.data.rewriting import PlacedText, TextFile
from maskgan_tf.documents.view import EditedRun, TextView
from maskgan_tf.errors import UserError
from maskgan_tf.serving import schema
from maskgan_tf.serving.schema import reply
from maskgan_tf.serving.service import Service

_MOST_CHARACTERS = 200_000
_BYTES_A_UNIT = 20  # Of work.


def add_routes(router: APIRouter, service: Service) -> None:
    def price(request: schema.DocumentRequest) -> int:
        return min(len(request.content) // _BYTES_A_UNIT, service.batcher.max_work)

    @router.post("/v1/documents/read", response_model=schema.DocumentText)
    async def read(request: schema.DocumentRequest) -> Response:
        """Gives the text of a document or a table, with an empty line after each passage and a blank for each gap."""
        return reply(await service.batcher.call(functools.partial(_read, request), price(request)))

    @router.post("/v1/documents/write", response_model=schema.WrittenDocument)
    async def write(request: schema.EditedDocumentRequest) -> Response:
        """Gives the file again, changed only where the `runs` differ from the text that was read from it."""
        return reply(await service.batcher.call(functools.partial(_write, request), price(request)))


def _read(request: schema.DocumentRequest) -> dict[str, object]:
    with _opened(request) as file:
        return {"text": _view_of(file)[1].text}


def _write(request: schema.EditedDocumentRequest) -> dict[str, object]:
    if sum(len(run.text) for run in request.runs) > 2 * _MOST_CHARACTERS:
        raise UserError(f"The edited text is over the limit of {2 * _MOST_CHARACTERS:,} characters.")
    with _opened(request) as file:
        _, view = _view_of(file)
        edits = iter(view.edits([EditedRun(run.text, run.blank, run.probability) for run in request.runs]))
        content = io.BytesIO()
        with file.writer(content) as write:
            file.rewrite(lambda _: next(edits), write)
        file.path.write_bytes(content.getvalue())
        places = []
        if request.offsets:
            texts, view = _view_of(file)
            if view.text != "".join(run.text for run in request.runs):
                raise UserError("The file does not keep your spacing, so a list would not fit it. Download the text.")
            for number, offset in map(view.locate, request.offsets):
                word = texts[number].passage.word_at(offset)
                places.append((*texts[number].place_of(offset), word.id if word else ""))
        return {"content": base64.b64encode(content.getvalue()).decode(), "checksum": file.checksum(), "places": places}


def _view_of(file: TextFile) -> tuple[list[PlacedText], TextView]:
    texts = []
    size = 0
    for placed in file.texts():
        texts.append(placed)
        size += len(placed.passage.text) + 1
        if size > _MOST_CHARACTERS:
            raise UserError(f"{file.path} has over {_MOST_CHARACTERS:,} characters of text. Use the command line.")
    view = TextView([placed.passage for placed in texts])
    if not view.text:
        raise UserError(f"{file.path} has no text.")
    return texts, view


@contextlib.contextmanager
def _opened(request: schema.DocumentRequest) -> Iterator[TextFile]:
    """The file, in a private folder that is then deleted. Of its name, only the suffix is used."""
    suffix = Path(request.name).suffix.lower()
    if tables.format_of(Path(f"a{suffix}")) in ("text", "xlsx", "parquet"):
        raise UserError(f"{request.name} is not named as a document, or as a table in CSV or JSON.")
    try:
        content = base64.b64decode(request.content, validate=True)
    except ValueError:
        raise UserError("The file's content must be in Base64.") from None
    with files.scratch_folder() as folder:
        path = folder / f"document{suffix}"
        path.write_bytes(content)
        try:
            yield TextFile(path, {})
        except UserError as error:
            raise UserError(str(error).replace(str(path), request.name)) from None
