"""What erasing rows from a dataset's versions does to the revisions of its models."""

from dataclasses import dataclass, field

from nearkin.core.warnings import ApiWarning
from nearkin.errors import listing
from nearkin.operations.caller import known_models, name_models
from nearkin.operations.deleting.relearn import learned_version
from nearkin.operations.models.guard import Harm, name_revisions
from nearkin.store import history
from nearkin.store.records import StoredModel
from nearkin.store.write import Write


@dataclass
class Effects:
    """`lost` has the old revisions that cannot stay, by name and version.

    The rest are current models. A `stale` one has a fit that saw erased rows. The pinned version of
    a `changed` one has lost rows, and that of a `broken` one has too few left.
    """

    lost: list[tuple[str, int]] = field(default_factory=list)
    stale: list[StoredModel] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, write: Write, dataset: str, before: dict[int, int]) -> "Effects":
        """`before` has the size of each version before the rows were erased."""
        effects, after = cls(), history.sizes(write.connection, dataset)
        for model in history.revisions_on(write.connection, dataset):
            seen, pinned = learned_version(model), model.pinned or 0
            # A version that is no longer kept may have had the rows.
            is_stale = seen is not None and after.get(seen, 0) < before.get(seen, 1)
            is_changed = after.get(pinned, 0) < before.get(pinned, 0)
            k = model.fields.get("k") or model.defaults["k"] or 1
            is_broken = is_changed and after.get(pinned, 0) < k
            if write.state.models[model.name].version != model.version:
                effects.lost += [(model.name, model.version)] * (is_stale or is_broken)
                continue
            effects.stale += [model] * is_stale
            effects.changed += [model.name] * is_changed
            effects.broken += [model.name] * is_broken
        return effects

    def losses(self, whole: list[int]) -> list[Harm]:
        """Say what the purge takes besides its rows, such as the `whole` of some versions."""
        losses = []
        if whole:
            text = (
                f"erase the versions {listing(whole)} whole (tracing rows takes the same `id` "
                "column in every upload, and cells that `where` can compare)"
            )
            losses.append(Harm(text))
        if self.lost:
            text = f"drop {name_revisions(self.lost)} (which learned from the rows or need them)"
            losses.append(Harm(text, dict(self.lost)))
        if self.broken:
            text = (
                f"break the stored model {name_models(self.broken)} (its pinned version would be "
                "erased, or keep fewer than k rows)"
            )
            losses.append(Harm(text, self.broken))
        return losses

    def warnings(self) -> list[ApiWarning]:
        """Say which models may now answer differently."""
        found = []
        if self.changed:
            message = (
                f"Rows were erased from the version that {name_models(self.changed)} is pinned to, "
                "so its answers may change."
            )
            found.append(
                ApiWarning("pinned_version_changed", message, models=known_models(self.changed))
            )
        if stale := [model.name for model in self.stale]:
            message = (
                f"The metric of {name_models(stale)} was erased and "
                "learned again without the rows, as a new revision, so its answers may change."
            )
            found.append(ApiWarning("learned_again", message, models=known_models(stale)))
        return found
