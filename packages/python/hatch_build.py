"""Takes the light distribution's files from the one source tree.

`fuseone` must install from a git URL with nothing published, so it cannot depend on this
distribution. Each holds its own copy of these files instead.
"""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PARTS = (
    "__init__.py",
    "__main__.py",
    "py.typed",
    "client",
    "cli/__init__.py",
    "cli/options.py",
    "cli/overview.py",
    "cli/commands/__init__.py",
    "cli/commands/hook.py",
    "cli/commands/mcp.py",
)


class ClientFiles(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        is_sdist = (root / "fuseone").is_dir()
        source = (root if is_sdist else root.parents[1]) / "fuseone"
        build_data["force_include"] |= {str(source / part): f"fuseone/{part}" for part in PARTS}
