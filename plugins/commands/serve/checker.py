"""Takes one upload from its caller to a recorded decision."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from fastapi import HTTPException, Request

from sealmark.core.home import Home
from sealmark.core.io.images import Picture
from sealmark.core.verdict import Decision, Failure
from sealmark.core.verifying.options import Options
from sealmark.core.verifying.steps import read_or_fail
from sealmark.plugins.commands.serve import uploads
from sealmark.plugins.commands.serve.access import Access, Caller
from sealmark.plugins.commands.serve.batcher import Batcher
from sealmark.plugins.commands.serve.metrics import Metrics
from sealmark.plugins.commands.serve.slots import QueueSlots
from sealmark.registry.audit.folder import AuditFolder
from sealmark.registry.audit.log import AuditLog

_MAX_PIXELS = 64_000_000
_log = logging.getLogger(__name__)


class Checker:
    """Callers choose neither rate nor effort: by varying the rate, they could read off a score."""

    def __init__(
        self, home: Home, access: Access, options: Options, queue: int, threads: int | None
    ) -> None:
        self._home, self._access, self._places = home, access, QueueSlots(queue)
        self.metrics = Metrics()
        self.metrics.queued.set_function(self._places.taken)
        self.batcher = Batcher(home, options, threads, self.metrics.batches.observe)

    def require_health(self) -> None:
        self._home.keys.load_all()
        if AuditFolder(self._home.path).enabled:
            with closing(AuditLog.open(self._home.path)) as log:
                log.head()

    @asynccontextmanager
    async def checking(
        self, request: Request, caller: Caller, bare: bool = False
    ) -> AsyncIterator[tuple[Decision, Picture]]:
        """The request keeps its place in the queue, which bounds memory, until the block ends."""
        with self._places.one_for(caller) as turn:
            self._access.spend(caller, "images")
            upload = await uploads.receive(request, bare)
            if upload.case and caller.kind == "anonymous":
                raise HTTPException(422, "a `case` stays in the log for good, so it needs a token")
            with self.metrics.seconds.time():
                async with turn:
                    picture = await asyncio.to_thread(
                        read_or_fail, upload.image, self._home.inspect, _MAX_PIXELS
                    )
                if isinstance(picture, Failure):
                    raise HTTPException(422, str(picture.error))
                result = await self.batcher.verify(picture, caller.name, upload.case)
            if isinstance(result, Failure):
                _log.warning("An image got no verdict: %s", result.error)
                raise HTTPException(422, "no verdict could be computed for this image")
            self.metrics.verdicts.labels(result.verdict).inc()
            yield result, picture
