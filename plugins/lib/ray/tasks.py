"""What a pool of workers is given, and what it gives back."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from sealmark.core.errors import ItemError
from sealmark.core.profiles.stack import StackBuilder

Out = TypeVar("Out")


@dataclass(frozen=True)
class TaskWithSecrets(Generic[Out]):
    """A task with secrets. They travel apart, since Ray may spill a large task to a disk."""

    task: Callable[[tuple[str, ...], StackBuilder], Out]
    secrets: tuple[str, ...] = field(repr=False)

    def __call__(self, builder: StackBuilder) -> Out:
        return self.task(self.secrets, builder)


class Workers(Protocol):
    def map(self, tasks: Iterable[Callable[[StackBuilder], Out]]) -> Iterator[Out | ItemError]:
        """Each task's result, in order. One that keeps killing its workers gives an error."""
