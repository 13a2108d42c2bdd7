"""When this process last compiled or loaded a kernel. Some wait for the first sample that needs them."""

import time
from typing import Any

from numba.core import event


class _Watch(event.Listener):
    last = 0.0

    def on_start(self, _: Any) -> None:
        self.last = time.perf_counter()

    on_end = on_start


_watch = _Watch()
event.register("numba:compiler_lock", _watch)


def has_compiled_since(moment: float) -> bool:
    return _watch.last >= moment
