"""What a pool of workers is given, and what it gives back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from sealmark.core.errors import ItemError
from sealmark.core.profiles.stack import StackBuilder

Out = TypeVar("Out")


@dataclass(frozen=True)
class Task(Generic[Out]):
    work: Callable[[Sequence[Any], tuple[str, ...], StackBuilder], Sequence[Out]]
    """Given items and the secrets, it gives a result for each item."""
    items: Sequence[Any]
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """They travel apart, since Ray may spill a large argument to a disk."""


class Workers(Protocol):
    def map(self, tasks: Iterable[Task[Out]]) -> Iterator[Sequence[Out | ItemError]]:
        """Each task's results, in order. An item that keeps killing its workers gives an error."""
