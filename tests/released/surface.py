"""All that a program can be written against: names, arguments, flags and routes.

`python -m tests.released.surface` prints it, to be stored beside this file at a release.
"""

import dataclasses
import inspect
import json
from importlib import import_module

import typer

MODULES = ("attacker", "shared.data")
COMMAND_LINES = {"dancin": "attacker.cli.app", "dancin-oracle": "oracle_service.cli"}


def members(name, thing):
    if isinstance(thing, type):
        fields = getattr(thing, "model_fields", ())
        if dataclasses.is_dataclass(thing):
            fields = [field.name for field in dataclasses.fields(thing)]
        yield from (f"{name}.{field}" for field in fields)
        for method in ("rewrite", "attack"):
            if inspect.isfunction(function := getattr(thing, method, None)):
                yield from members(f"{name}.{method}", function)
    else:
        for place, each in enumerate(inspect.signature(thing).parameters.values()):
            by_place = each.kind is each.POSITIONAL_OR_KEYWORD
            yield f"{name}({each.name}{f' at {place}' if by_place else ''})"


def surface():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            yield f"{module.__name__}.{name}"
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    for program, home in COMMAND_LINES.items():
        for name, command in typer.main.get_command(import_module(home).app).commands.items():
            yield f"{program} {name}"
            for option in command.params:
                flags = [flag for flag in option.opts + option.secondary_opts if flag[0] == "-"]
                yield from (f"{program} {name} {flag} ${option.envvar}" for flag in flags)


if __name__ == "__main__":
    print(json.dumps(sorted(surface()), indent=0))
