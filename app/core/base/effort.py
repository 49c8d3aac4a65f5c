"""Work that is more than a pod usually takes, so that a slice of costly steps ends sooner."""

ITEMS_PER_STEP = 100


class Effort:
    """An item is about a microsecond: one requirement tested, or one pod or node read."""

    __slots__ = ("items", "step")

    def __init__(self) -> None:
        self.items = 0
        self.step = 0  # tells one step from the next

    def spend(self, items: int) -> None:
        self.items += items

    def take_steps(self) -> int:
        """What was spent since the last call."""
        items, self.items = self.items, 0
        self.step += 1
        return items // ITEMS_PER_STEP
