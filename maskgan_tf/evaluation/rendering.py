"""Pages that work offline. Everything that goes into one is escaped."""

from pathlib import Path
from typing import Any

import jinja2

from maskgan_tf import files

_PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "pages"), autoescape=True, undefined=jinja2.StrictUndefined
)


def write_page(path: Path, template: str, **values: Any) -> None:
    files.write_text(path, _PAGES.get_template(template).render(values))
