"""The folders that ship beside the code: inside the package in a wheel, above it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

TEMPLATES = _ROOT / "templates"
POLICIES = _ROOT / "policies"


def pack_names() -> list[str]:
    return sorted(path.name for path in POLICIES.iterdir() if path.is_dir())
