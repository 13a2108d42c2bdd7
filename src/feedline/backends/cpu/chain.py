"""The kernel that runs a picture pass: each sample goes through all its links while it is still in the CPU's cache.

A link is a kernel `(job, source, target, arena) → status`. Bounds: it writes `size` bytes of its target.
"""

import numpy as np

from feedline.backends.cpu.clock import nanoseconds
from feedline.core.jit import inline, kernel
from feedline.core.memory import Record, call_kernel, copy_bytes, fence, fetch_add, record_reader, record_type
from feedline.core.planes import DONE, NEEDS_ROOM
from feedline.core.scratch import FINISHED, arena_at, overflowed, reserve

LINK = record_type(kernel=np.int64, job=np.int64, size=np.int64, nanoseconds=np.int64)
"""A sample skips a link whose `kernel` is 0."""
ROUTE = record_type(
    status=np.int64,
    source=np.int64,  # 0 if the first link knows where
    target=np.int64,
    size=np.int64,
)
CHAIN = record_type(count=np.int64, length=np.int64, routes=np.int64, links=np.int64, unclocked=np.int64)
"""`links` has a row of `count` for each of `length`. A sample is timed if its number has no bit of `unclocked`."""
_link_at, _route_at, _chain_at = record_reader(LINK), record_reader(ROUTE), record_reader(CHAIN)


@inline
def _run_sample(chain: Record, index: int, arena_address: int) -> int:
    route, arena, last, largest = _route_at(chain.routes, index), arena_at(arena_address, 0), -1, 0
    for at in range(index, chain.length * chain.count, chain.count):
        if _link_at(chain.links, at).kernel != 0:
            last, largest = at, 0 if last < 0 else max(largest, _link_at(chain.links, last).size)
    if last < 0:
        copy_bytes(route.target, route.source, route.size)
        return DONE
    arena.used = 0
    source, spare, other_spare = route.source, reserve(arena, largest), reserve(arena, largest)
    if overflowed(arena):
        return NEEDS_ROOM
    kept, is_clocked = arena.used, index & chain.unclocked == 0
    for at in range(index, last + 1, chain.count):
        link = _link_at(chain.links, at)
        if link.kernel != 0:
            arena.used = kept
            started = nanoseconds() if is_clocked else 0
            status = call_kernel(link.kernel, link.job, source, route.target if at == last else spare, arena_address)
            if is_clocked:
                link.nanoseconds += nanoseconds() - started
            if status != DONE:
                return status
            source, spare, other_spare = spare, other_spare, spare
    return DONE


@kernel
def run_chain(address: int, arena_address: int, index: int, claims: int) -> int:
    """For `Scratch.work_through`. Any number of threads may run this on one pass. `claims` may be 0, for none."""
    chain = _chain_at(address, 0)
    index = index if index >= 0 else fetch_add(claims, 1)
    while index < chain.count:
        route = _route_at(chain.routes, index)
        route.status = _run_sample(chain, index, arena_address)
        fence()
        if route.status == NEEDS_ROOM:
            return index
        index = fetch_add(claims, 1) if claims != 0 else chain.count
    return FINISHED
