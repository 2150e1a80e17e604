"""Reservations of the memory budget."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from nearkin.core.budget import Ledger
from nearkin.core.cache import Cache
from nearkin.core.work import Work
from nearkin.errors import BudgetBusyError, TooLargeError

MB = 10**6


def test_what_one_request_requires_is_not_free_for_another_until_it_ends():
    cache = Cache(100 * MB)

    def other(n_bytes):
        with cache.scope():
            cache.require(n_bytes, "The other")

    with ThreadPoolExecutor(1) as pool:
        with cache.scope():
            cache.require(60 * MB, "The first")
            with pytest.raises(BudgetBusyError, match="other requests"):
                pool.submit(other, 60 * MB).result()
            with pytest.raises(TooLargeError, match=r"101\.0 MB, but only 100\.0 MB"):
                pool.submit(other, 101 * MB).result()
        pool.submit(other, 100 * MB).result()
    assert cache.room == 100 * MB


def test_a_request_that_is_in_its_own_way_is_not_told_to_retry():
    cache = Cache(100 * MB)
    with Ledger(cache) as request, cache.scope(request), cache.reserve(30 * MB, "A step"):
        request.hold(30 * MB, "The body")
        with pytest.raises(TooLargeError, match=r"only 40\.0 MB.*; lower `k`, or else"):
            cache.require(50 * MB, "The neighbors", "lower `k`")


def test_a_repeated_step_reuses_its_reservation():
    cache = Cache(100 * MB)
    with cache.scope():
        for size in 40, 70, 50:
            cache.require(size * MB, "A fold")
        assert cache.room == 30 * MB


def test_building_a_cached_value_holds_memory_only_until_it_is_built():
    cache, owner = Cache(100 * MB), Work()

    def build():
        cache.require(60 * MB, "Building")
        return cache.room

    with cache.scope():
        assert (cache.get(owner, "key", build), cache.room) == (40 * MB, 100 * MB)


def test_helper_threads_reserve_for_their_request():
    cache, together = Cache(100 * MB), threading.Barrier(2, timeout=60)

    def step(name):
        together.wait()
        cache.require(10 * MB, name)

    with ThreadPoolExecutor(1) as pool, cache.scope():
        Work(pool, 2).map(step, ["One", "Two"])
        assert cache.room == 80 * MB


def watched(budget):
    """Return a cache, and a list that holds the size which it measures."""
    cache, size = Cache(budget), [0]
    cache.resident = lambda: size[0]
    return cache, size


def test_memory_that_no_reservation_covers_takes_room_until_it_is_freed():
    cache, size = watched(100 * MB)
    with Ledger(cache) as running:
        running.hold(20 * MB, "An estimate")
        size[0] = 50 * MB
        with pytest.raises(BudgetBusyError), cache.scope():
            cache.require(60 * MB, "Another request")
        running.hold(60 * MB, "An estimate")
        cache.measure()
        assert cache.room == 10 * MB  # A reservation that is not yet taken hides nothing.
    for size[0], room in (28 * MB, 72 * MB), (0, 75 * MB):  # Some is always assumed.
        cache.measure()
        assert cache.room == room


def test_uncounted_memory_evicts_but_never_stops_a_lone_request_or_all_caching():
    (cache, size), owner = watched(100 * MB), Work()
    cache.put(owner, "old", bytes(40 * MB))
    cache.put(owner, "new", bytes(40 * MB))
    size[0] = 500 * MB
    cache.measure()
    assert [cache.peek(owner, key) is None for key in ("old", "new")] == [True, False]
    with Ledger(cache) as lingering, cache.scope():
        lingering.count(1 * MB)
        cache.require(99 * MB, "A lone request")
        with pytest.raises(BudgetBusyError):
            cache.require(1, "More")
