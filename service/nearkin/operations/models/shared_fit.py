"""Giving a request that names no stored model the fit that the store has for its dataset."""

import threading
from contextlib import suppress

from nearkin.core.features.encoding import digest
from nearkin.core.learned.fit import LearnedFit
from nearkin.core.learned.serialize import read_fit, write_fit
from nearkin.errors import StoreFullError, StoreUnavailableError
from nearkin.operations.context import Context
from nearkin.operations.models.binding import Binding
from nearkin.store import fits


def with_shared_fit(context: Context, binding: Binding) -> Binding:
    """Return a binding that needs no learning. Its fit may be that of an earlier version."""
    table, spec = binding.table, binding.spec
    if not spec.needs_learning:
        return binding
    key = digest(ascii((spec.features, table.schema.target_name, table.task)).encode()).hex()
    learned = context.cached(binding.dataset, key, lambda: _find_or_learn(context, binding, key))
    return binding.with_spec(spec.with_fit(learned, table.n_rows))


def _find_or_learn(context: Context, binding: Binding, key: str) -> LearnedFit:
    if found := _find(context, binding, key):
        return found
    context.move_for(float("inf"))
    # While a fit is learned, requests for later versions wait for it rather than learn their own.
    with context.cache.get(binding.table.lineage, (key, "learning"), threading.Lock):
        if found := _find(context, binding, key):
            return found
        learned = binding.learn(context).spec.learned
        assert learned is not None
        is_default = binding.spec.features == binding.dataset.table.schema.feature_names
        offered = key, write_fit(learned), binding.table.n_rows, is_default
        with suppress(StoreUnavailableError, StoreFullError):
            context.catalog.keep(fits.offer, binding.dataset, *offered)
    return _find(context, binding, key) or learned


def _find(context: Context, binding: Binding, key: str) -> LearnedFit | None:
    """Predictions go on while the store is down, under a fit of their own version."""
    catalog, lineage = context.catalog, binding.table.lineage
    with suppress(StoreUnavailableError):
        if (version := catalog.read(fits.serving, binding.dataset, key)) is None:
            return None
        known: LearnedFit | None = context.cache.peek(lineage, key, version)
        if known is None and (content := catalog.read(fits.read, version, key)):
            context.cache.put(lineage, key, known := read_fit(content), version)
        return known
    return None
