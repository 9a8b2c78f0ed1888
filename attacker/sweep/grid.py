"""The TOML file that describes a sweep, and the cells that it spans."""

import hashlib
import itertools
import json
import math
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from attacker.core.settings import Frozen, describe_invalid, flatten, override
from attacker.generators.settings import TrainSettings
from shared.data import decode
from shared.errors import InputError

MAX_CELLS = 10_000
MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class Cell:
    """One run. Cells that differ only in their seed share a name, and a row of the table."""

    name: str
    settings: TrainSettings

    @property
    def folder(self) -> str:
        readable = re.sub(r"[^a-z0-9._=]+", "-", self.name.lower()).strip(".-")[:80]
        digest = hashlib.sha256(self.name.encode()).hexdigest()[:6]
        return f"{readable}-{digest}-seed{self.settings.seed}".lstrip("-")


class Grid(Frozen):
    """A sweep's cells are every variant, with every combination of `grid`, at every seed."""

    version: Literal[1] = 1
    seeds: tuple[int, ...] = Field((0,), min_length=1)
    test_messages: int = Field(100, ge=1)
    """Each cell attacks at most this many held-out messages."""
    max_queries: int = Field(10, ge=2)
    settings: dict[str, Any] = Field(default_factory=dict)
    """The settings that all cells share."""
    variants: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Named changes to `settings`."""
    grid: dict[str, Any] = Field(default_factory=dict)
    """Settings, each with a list of values to try."""

    def cells(self) -> list[Cell]:
        axes, variants = flatten(self.grid), self.variants or {"": {}}
        for name, values in axes.items():
            if not isinstance(values, list) or not values:
                raise InputError(f"{name} in [grid] needs a list of values, as in [0.5, 0.8].")
        if any("seed" in group for group in (axes, self.settings, *variants.values())):
            raise InputError("Seeds go at the top of the file, as in seeds = [0, 1, 2].")
        count = math.prod(map(len, [self.seeds, variants, *axes.values()]))
        if count > MAX_CELLS:
            raise InputError(f"It spans {count:,} cells, and the limit is {MAX_CELLS:,}.")
        cells = []
        for variant, *values in itertools.product(variants, *axes.values()):
            point = dict(zip(axes, values, strict=True))
            if twice := point.keys() & flatten(variants[variant]).keys():
                raise InputError(
                    f"{min(twice)} is set both in [grid] and in the variant {variant}."
                )
            parts = [f"{name}={json.dumps(value, default=str)}" for name, value in point.items()]
            name = " ".join([variant, *parts]).replace('"', "").strip() or "settings"
            changes = flatten(self.settings) | flatten(variants[variant]) | point
            cells += [
                Cell(name, override(TrainSettings(), changes | {"seed": seed}))
                for seed in self.seeds
            ]
        if len({cell.folder for cell in cells}) < len(cells):
            raise InputError("A seed or a value in [grid] is listed twice.")
        return cells


def read_grid(path: Path) -> Grid:
    """Read a grid, and check every cell's settings before any query is spent."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is too large for a grid: the limit is {MAX_BYTES:,} bytes.")
    try:
        values = tomllib.loads(decode(content, path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a TOML file: {error}") from None
    if not values:
        raise InputError(f"{path} is empty: it needs seeds, [settings], [variants] or [grid].")
    if values.get("version", 1) != 1:
        raise InputError(f"{path} is not of version 1. Upgrade dancin if it is from a newer one.")
    try:
        grid = Grid.model_validate(values)
        grid.cells()
    except ValidationError as error:
        raise InputError(f"{path}: {describe_invalid(error)}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return grid
