"""The learned metric: a weighted Euclidean distance between points that `core/learned` makes."""

from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding
from nearkin.core.metrics.base import Parameters, Scaling
from nearkin.core.metrics.minkowski import Minkowski
from nearkin.core.table.schema import Schema
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError


class PointMap(Protocol):
    @property
    def key(self) -> bytes: ...

    def encoding(self, table: Table) -> Encoding: ...


@dataclass(frozen=True, eq=False)
class Learned(Minkowski):
    """Until it is learned, it has no `score_map`. `weights` then has a last entry for the score."""

    score_map: PointMap | None = None

    is_learned: ClassVar[bool] = True
    takes_scaling: ClassVar[bool] = False

    @classmethod
    def resolve(
        cls, sent: Parameters, scaling: Scaling, schema: Schema, features: tuple[str, ...]
    ) -> Self:
        if schema.task == "none":
            raise InvalidInputError(
                "The metric learned is fitted to a dataset's targets, and these rows have none; "
                "use another metric."
            )
        return cls(features)

    def encoding(self, table: Table, cache: Cache) -> Encoding:
        assert self.score_map is not None
        return self.score_map.encoding(table)

    def warnings(self, encoding: Encoding) -> list[ApiWarning]:
        return []
