"""fsspec's event loop, made safe to fork."""

import asyncio
import functools
import os
import select


def event_loop() -> asyncio.AbstractEventLoop:
    from fsspec.asyn import get_loop

    return _guarded(get_loop())


@functools.cache
def _guarded(loop: asyncio.AbstractEventLoop) -> asyncio.AbstractEventLoop:
    """A child shares its parent's epoll set, so closing its copy of a connection would leave the parent deaf to it."""
    selector = getattr(loop, "_selector", None)

    @functools.cache  # a grandchild has nothing left to part from
    def part_from_parent() -> None:
        if selector and not loop.is_closed():
            with select.epoll() as own:
                os.dup2(own.fileno(), selector.fileno(), inheritable=False)

    if type(selector).__name__ == "EpollSelector":
        os.register_at_fork(after_in_child=part_from_parent)
    return loop
