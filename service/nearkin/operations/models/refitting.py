"""Which stored models may learn again by themselves."""

from nearkin.core.model.spec import Fields, ModelSpec
from nearkin.errors import InvalidInputError


def why_fixed(fields: Fields, spec: ModelSpec) -> str | None:
    """Return why a model with the stored `fields` must keep its fit, if it must."""
    if not spec.is_learned:
        return "its metric is not learned, so new rows already count in full"
    if fields.get("dataset_version") is not None:
        return "it is pinned to one `dataset_version`; leave that out"
    if fields.get("threshold") is not None:
        return "its `threshold` holds for one fit only; store a `goal` instead"
    if "max_distance" in (spec.abstain or ()):
        return "its `abstain.max_distance` holds for one fit only; use `abstain.farthest` instead"
    return None


def require_refittable(fields: Fields, spec: ModelSpec) -> None:
    if reason := why_fixed(fields, spec):
        raise InvalidInputError(f"This model cannot `refit`, because {reason}.")
