"""Planning an even spread of shards, since Dask leaves them wherever they were loaded."""

from collections.abc import Collection, Mapping

from nearkin.cluster.entry import Move

# The smallest load gap worth a move, in shard sizes. At 1 the two workers would only swap loads.
_MIN_GAP = 1.5


def plan_moves(
    sizes: Mapping[str, int], holders: Mapping[str, Collection[str]], workers: Collection[str]
) -> list[Move]:
    """Return moves that even out the workers' bytes. `sizes` and `holders` go by shards' keys.

    There are none while a shard is loading or has two copies, because the loads will still change.
    """
    if any(len(holders.get(key, ())) != 1 for key in sizes):
        return []
    # Each worker's shards, with the largest last. Every server sorts alike, and so plans alike.
    keys = sorted(sizes, key=lambda key: (sizes[key], key))
    held = {own: [key for key in keys if own in holders[key]] for own in sorted(workers)}
    loads = {own: sum(sizes[key] for key in held[own]) for own in held}
    moves: list[Move] = []
    while True:
        target = min(loads, key=loads.__getitem__)
        sources = [
            own
            for own in held
            if held[own] and loads[own] - loads[target] >= _MIN_GAP * sizes[held[own][-1]]
        ]
        if not sources:
            return moves
        source = max(sources, key=loads.__getitem__)
        key = held[source].pop()
        loads[source] -= sizes[key]
        loads[target] += sizes[key]
        moves.append(Move(key, source, target))
