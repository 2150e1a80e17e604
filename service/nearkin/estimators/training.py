"""What a fitted estimator keeps, and what it asks of the place where its model runs."""

from dataclasses import dataclass
from typing import Any, Protocol

Fields = dict[str, Any]


@dataclass(frozen=True)
class Training:
    """The training rows as an Arrow file, with their upload `options` and the model's `fields`."""

    content: bytes
    options: Fields
    fields: Fields


class Backend(Protocol):
    """Holds one model. It can be pickled, and loads the model again when it is next used.

    Invalid rows or fields raise ValueError.
    """

    def load(self) -> tuple[Fields, Fields]:
        """Store the rows and the model. Return the description of each."""

    def predict(self, content: bytes, include: list[str]) -> Fields:
        """Return the reply of `/predict` for the rows of an Arrow file."""

    def fill(self, fields: Fields) -> Fields:
        """Return the reply of `/fill`."""

    def close(self) -> None:
        """Release the stored rows and the model."""
