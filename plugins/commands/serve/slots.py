"""The queue's places, shared so that no caller, and no crowd of strangers, keeps the others out."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import HTTPException

from sealmark.plugins.commands.serve.access import Caller

_SOON = {"Retry-After": "1"}
_PUBLIC_SHARE = 0.75


class QueueSlots:
    def __init__(self, count: int) -> None:
        self._count = count
        self._held: Counter[Caller] = Counter()
        self._turns: dict[Caller, asyncio.Lock] = {}

    def taken(self) -> int:
        return self._held.total()

    @contextmanager
    def one_for(self, caller: Caller) -> Iterator[asyncio.Lock]:
        """Gives the caller's lock, under which to decode: a huge image then delays only them."""
        room = self._count * (_PUBLIC_SHARE if caller.kind == "anonymous" else 1)
        if self.taken() >= room:
            raise HTTPException(503, "the queue is full; try again shortly", _SOON)
        if caller.kind != "local" and 2 * self._held[caller] >= self._count:
            raise HTTPException(429, "you hold half of the queue; wait for an answer", _SOON)
        self._held[caller] += 1
        try:
            yield self._turns.setdefault(caller, asyncio.Lock())
        finally:
            self._held[caller] -= 1
            if not self._held[caller]:
                del self._held[caller], self._turns[caller]
