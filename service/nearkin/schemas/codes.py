"""The codes of warnings and errors, which `codes.toml` lists with their meanings."""

import tomllib
from importlib.resources import files

_CODES = tomllib.loads((files(__package__) / "codes.toml").read_text("utf-8"))

WARNINGS_BY_TOPIC: dict[str, dict[str, str]] = _CODES["warnings"]
WARNINGS = {code: meaning for own in WARNINGS_BY_TOPIC.values() for code, meaning in own.items()}
ERRORS: dict[str, str] = {code: own["meaning"] for code, own in _CODES["errors"].items()}
STATUSES: dict[str, int] = {code: own["status"] for code, own in _CODES["errors"].items()}
