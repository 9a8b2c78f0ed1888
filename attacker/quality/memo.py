"""A bounded cache for batched model calls: a search measures the same passage many times."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Memo(Generic[K, V]):
    """Calls `compute` for the keys that are not among the `size` most recently used."""

    def __init__(self, compute: Callable[[list[K]], Sequence[V]], size: int = 4096) -> None:
        self._compute, self.size = compute, size
        self._values: dict[K, V] = {}

    def __call__(self, keys: Sequence[K]) -> list[V]:
        missing = [key for key in dict.fromkeys(keys) if key not in self._values]
        if missing:
            self._values.update(zip(missing, self._compute(missing), strict=True))
        values = [self._values[key] for key in keys]
        self.remember(keys, values)
        return values

    def remember(self, keys: Sequence[K], values: Sequence[V]) -> None:
        for key, value in zip(keys, values, strict=True):
            self._values.pop(key, None)
            self._values[key] = value
        while len(self._values) > self.size:
            del self._values[next(iter(self._values))]
