"""How far a search goes."""

from enum import StrEnum


class Effort(StrEnum):
    """Each includes those before it."""

    QUICK = "quick"
    NORMAL = "normal"
    THOROUGH = "thorough"

    def includes(self, other: "Effort") -> bool:
        order = list(Effort)
        return order.index(self) >= order.index(other)
