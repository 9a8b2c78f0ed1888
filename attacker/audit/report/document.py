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
    folder: Path, name: str, *, connect: str = "'none'", shared: Sequence[str] = (), **context: Any
) -> str:
    """Fill `name.html` from `folder`, with `name.css` and any `name.js` inlined.

    `shared` names more style sheets and scripts, in `TEMPLATES`. `connect` is where the script may
    send requests, as a Content Security Policy source.
    """
    files = [*(TEMPLATES / file for file in ("theme.css", *shared)), *folder.glob(f"{name}.*")]
    style, script = (
        "".join(file.read_text("utf-8") for file in files if file.suffix == suffix)
        for suffix in (".css", ".js")
    )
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
