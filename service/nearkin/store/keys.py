"""The file of named keys. It holds a hash of each key, and never the key itself."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from nearkin.errors import ConflictError, InvalidInputError
from nearkin.schemas.base import Name, Request

Scope = Literal["predict", "read", "write"]
Pattern = Annotated[str, Field(pattern=r"^[A-Za-z0-9._*?-]{1,64}$")]


class NamedKey(Request):
    """Without `patterns`, the key reaches every name."""

    name: Name
    scope: Scope
    patterns: Annotated[list[Pattern], Field(min_length=1)] | None = None
    sha256: str = Field(pattern="^[0-9a-f]{64}$")

    @field_validator("name")
    @classmethod
    def _is_not_a_setting(cls, name: str) -> str:
        if name in ("api_key", "read_key"):
            raise ValueError(f"{name} stands for the setting's key in logs; choose another name")
        return name


class _KeyFile(Request):
    keys: list[NamedKey]

    @model_validator(mode="after")
    def _has_distinct_names(self) -> Self:
        if len({key.name for key in self.keys}) < len(self.keys):
            raise ValueError("two keys have the same name")
        return self


def hash_key(key: bytes) -> str:
    """A key has 256 random bits, so a fast hash without salt is enough."""
    return hashlib.sha256(key).hexdigest()


def name_in(key: bytes) -> str:
    return key.rpartition(b".")[0].decode("latin-1")


def new_key(name: str, scope: Scope, patterns: list[str] | None) -> tuple[str, NamedKey]:
    """Return a key, which starts with its name, and its entry for the file."""
    key = f"{name}.{secrets.token_hex(32)}"
    digest = hash_key(key.encode(errors="replace"))
    try:
        return key, NamedKey(name=name, scope=scope, patterns=patterns, sha256=digest)
    except ValidationError as error:
        raise InvalidInputError(f"The key cannot be made ({_first_fault(error)}).") from None


def read_content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InvalidInputError(
            f"The keys file {path} cannot be read ({error.strerror}); `nearkin keys add` makes one."
        ) from None


def parse_keys(content: bytes, path: Path) -> dict[str, NamedKey]:
    try:
        return {key.name: key for key in _KeyFile.model_validate_json(content).keys}
    except ValidationError as error:
        raise InvalidInputError(
            f"The keys file {path} is not valid ({_first_fault(error)}); correct it."
        ) from None


def _first_fault(error: ValidationError) -> str:
    """Leave out the faulty value, which may be a key that was pasted in place of its hash."""
    fault = error.errors()[0]
    return ": ".join(filter(None, (".".join(map(str, fault["loc"])), fault["msg"])))


@contextmanager
def editing(path: Path) -> Iterator[dict[str, NamedKey]]:
    """Yield the file's keys to change, and then replace the file in one step.

    The new file's temporary name is also the lock against another edit.
    """
    path = path.resolve()
    draft = path.with_name(f"{path.name}.lock")
    try:
        file = draft.open("x")
    except FileExistsError:
        raise ConflictError(
            f"Another command is changing the keys; if none is running, delete {draft}."
        ) from None
    try:
        with file:
            keys = parse_keys(read_content(path), path) if path.exists() else {}
            yield keys
            content = _KeyFile(keys=[*keys.values()]).model_dump_json(indent=2, exclude_none=True)
            print(content, file=file, flush=True)
            os.fsync(file.fileno())
        if path.exists():  # The server may run as another user, and must still read it.
            shutil.copymode(path, draft)
            with suppress(PermissionError, AttributeError):  # Windows has no `chown`.
                os.chown(draft, path.stat().st_uid, path.stat().st_gid)
        draft.replace(path)
    except BaseException:
        draft.unlink()
        raise
