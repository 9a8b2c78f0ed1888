"""A bounded cache for batched model calls, since a search measures one passage many times."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Memo(Generic[K, V]):
    """Calls `compute` for the keys that are not among the `size` most recently used."""

    def __init__(self, compute: Callable[[list[K]], Sequence[V]], size: int = 4096) -> None:
        self._compute, self._size = compute, size
        self._values = OrderedDict[K, V]()
        self._lock = threading.Lock()

    def __call__(self, keys: Sequence[K]) -> list[V]:
        # The hits are copied out, because another thread may evict them while this one computes.
        with self._lock:
            found = {key: self._values[key] for key in keys if key in self._values}
        if missing := [key for key in dict.fromkeys(keys) if key not in found]:
            found.update(zip(missing, self._compute(missing), strict=True))
        with self._lock:
            for key in keys:
                self._values[key] = found[key]
                self._values.move_to_end(key)
            while len(self._values) > self._size:
                self._values.popitem(last=False)
        return [found[key] for key in keys]
