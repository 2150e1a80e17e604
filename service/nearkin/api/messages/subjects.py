"""The fields that say what a warning or an error is about."""

import re
from collections.abc import Sequence
from functools import cache

from pydantic import BaseModel

from nearkin.schemas.base import Reply, Request
from nearkin.schemas.datasets import Query

# A message marks code with backticks. The second branch skips the user's text, which `quote` wrote.
_CODE = re.compile(r"""`"?([\w.]*)[^`]*`|(?<!\w)(['"])(?:\\.|[^\\])*?(?:\2(?!\w)|…)""")


def subjects(message: str, **about: Sequence[object]) -> Reply:
    """Return those of `about` that are not empty, and the `options` that `message` marks."""
    marked = dict.fromkeys(code for code, _ in _CODE.findall(message))
    fields = _fields(Request) | _fields(Query)
    about["options"] = [code for code in marked if code.partition(".")[0] in fields]
    return {name: values for name, values in about.items() if values}


@cache
def _fields(kind: type[BaseModel]) -> frozenset[str]:
    """Return the names of the fields of `kind` and of every subclass."""
    own = frozenset(field.alias or name for name, field in kind.model_fields.items())
    return own.union(*map(_fields, kind.__subclasses__()))
