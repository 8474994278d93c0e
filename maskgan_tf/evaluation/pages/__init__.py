"""Pages that work offline. Everything that goes into one is escaped."""

from pathlib import Path

import jinja2

from maskgan_tf import files

_PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
)


def write_page(path: Path, template: str, **values: object) -> None:
    page = _PAGES.get_template(template).render(values)
    files.write_text(path, page.encode("utf-8", "replace").decode())  # A file's name may be in no encoding.
