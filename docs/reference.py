"""Write reference.md from the commands' own help: `python docs/reference.py`."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer

from attacker.cli.app import app as attacker
from oracle_service.cli import app as oracle

PAGE = Path(__file__).with_suffix(".md")
HEAD = """\
# Command reference

This page lists every option, as `dancin scan --help` does for one command.
[Commands](cli.md) explains variables and exit codes. `python docs/reference.py` writes this page.
"""


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _row(option: Any) -> str:
    name = (
        option.opts[0] if option.opts[0].startswith("-") else option.metavar or option.name.upper()
    )
    value = f" {option.metavar}" if option.metavar and option.metavar != name else ""
    opposite = "".join(f", `{flag}`" for flag in option.secondary_opts)
    choices = ", ".join(f"`{choice}`" for choice in _choices(option.type_descriptor.annotation))
    unset = option.default is False or option.default in (None, (), "")
    note = "Required." if option.required else "" if unset else f"Default: `{option.default}`."
    words = [*(option.help or "").split(), choices and f"{choices}.", note]
    cells = f"`{name}{value}`{opposite}", " ".join(filter(None, words))
    return "| {} | {} |".format(*(cell.replace("|", r"\|") for cell in cells))


def _table(options: list[Any]) -> list[str]:
    return ["| Option | Meaning |", "|---|---|", *map(_row, options), ""] if options else []


def _program(name: str, app: typer.Typer) -> Iterator[str]:
    """Options under a heading of their own in `--help` are listed once, after the commands."""
    groups: dict[str, dict[str, Any]] = defaultdict(dict)
    for title, command in typer.main.get_command(app).commands.items():  # type: ignore[attr-defined]
        panels: dict[str | None, list[Any]] = defaultdict(list)
        for option in command.params:
            # What `--data` is for depends on the command.
            panels[None if option.metavar == "DATA" else option.rich_help_panel].append(option)
        yield from (f"## {name} {title}", "", " ".join(command.help.split()), "")
        yield from _table(panels.pop(None, []))
        for panel, options in panels.items():
            groups[str(panel)] |= {option.opts[0]: option for option in options}
        if panels:
            yield f"Also options from: {', '.join(map(str, panels))}.\n"
    for panel, named in groups.items():
        yield from (f"## {name} options: {panel}", "", *_table([*named.values()]))


def render() -> str:
    return "\n".join([HEAD, *_program("dancin", attacker), *_program("dancin-oracle", oracle)])


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
