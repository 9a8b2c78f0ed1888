"""One self-contained HTML document, which may run its own script and style and nothing else."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

TEMPLATES = Path(__file__).parent / "templates"


def render_document(
    folder: Path, name: str, *, connect: str = "'none'", styles: Sequence[str] = (), **context: Any
) -> str:
    """Fill `name.html` from `folder`, with `styles`, `name.css` and any `name.js` inlined.

    `connect` is where the script may send requests, as a Content Security Policy source.
    """
    sheets = [TEMPLATES / "theme.css", *(folder / sheet for sheet in (*styles, f"{name}.css"))]
    style = "".join(sheet.read_text("utf-8") for sheet in sheets)
    script = "".join(path.read_text("utf-8") for path in folder.glob(f"{name}.js"))
    policy = (
        f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}; "
        f"connect-src {connect}; img-src data:; base-uri 'none'; form-action 'none'"
    )
    template = environment(folder).get_template(f"{name}.html")
    return template.render(policy=policy, style=Markup(style), script=Markup(script), **context)


@cache
def environment(folder: Path) -> Environment:
    return Environment(
        loader=FileSystemLoader([folder, TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _source(code: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"
