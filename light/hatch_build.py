"""Take the light install's metadata from the project's, less the packages under `without`."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement


class FromProject(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        path = Path(self.root).parent / "pyproject.toml"
        project = tomllib.loads(path.read_text("utf-8"))["project"]
        metadata |= {field: project[field] for field in metadata["dynamic"]}
        metadata["dependencies"] = [
            line
            for line in project["dependencies"]
            if Requirement(line).name not in self.config["without"]
        ]
