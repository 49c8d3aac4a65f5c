"""Dictionaries that forget a key once nothing is left under it, so that they hold only what is there now."""

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Counts(dict[K, int]):
    """A number for each key. With every number at zero it is empty, and so falsy."""

    __slots__ = ()

    def change(self, key: K, by: int) -> int:
        """Returns the new number."""
        if result := self.get(key, 0) + by:
            self[key] = result
        else:
            self.pop(key, None)
        return result


class Groups(dict[K, dict[V, None]], Generic[K, V]):
    """An ordered set for each key."""

    __slots__ = ()

    def add(self, key: K, member: V) -> None:
        self.setdefault(key, {})[member] = None

    def discard(self, key: K, member: V) -> None:
        if members := self.get(key):
            members.pop(member, None)
            if not members:
                del self[key]
