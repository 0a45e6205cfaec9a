"""The queue's places, shared so that no one token can keep the others out."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import HTTPException

from sealmark.plugins.commands.serve.access import Caller
from sealmark.plugins.commands.serve.tokens import LOCAL_ACTOR

_SOON = {"Retry-After": "1"}


class QueueSlots:
    def __init__(self, count: int) -> None:
        self._count = count
        self._held: Counter[str] = Counter()
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def taken(self) -> int:
        return self._held.total()

    @contextmanager
    def one_for(self, caller: Caller) -> Iterator[asyncio.Lock]:
        """Gives the caller's lock, under which to decode: a huge image then delays only them."""
        if self.taken() >= self._count:
            raise HTTPException(503, "the queue is full; try again shortly", _SOON)
        if caller.name != LOCAL_ACTOR and 2 * self._held[caller.name] >= self._count:
            raise HTTPException(429, "you hold half of the queue; wait for an answer", _SOON)
        self._held[caller.name] += 1
        try:
            yield self._turns[caller.name]
        finally:
            self._held[caller.name] -= 1
