"""What an auditor needs from a running service."""

import base64
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field

from sealmark.plugins.commands.serve.answers import problems
from sealmark.registry.audit.folder import AuditFolder
from sealmark.registry.audit.log import AuditLog
from sealmark.registry.audit.reading import signed_head


class Consistency(BaseModel):
    old: int
    new: int
    proof: list[str] = Field(description="The hashes of RFC 9162, section 2.1.4, in base64.")


class LogAccess:
    """A dependency that gives a route the open log."""

    def __init__(self, home: Path) -> None:
        self._home = home

    def __call__(self) -> Iterator[AuditLog]:
        if not AuditFolder(self._home).exists:
            raise HTTPException(404, "the audit log is off")
        with closing(AuditLog.open(self._home)) as log:
            yield log


def log_routes(opened: LogAccess) -> APIRouter:
    router = APIRouter(prefix="/v1/log", tags=["log"], responses=problems(404))
    Log = Annotated[AuditLog, Depends(opened)]

    @router.get("/checkpoint", response_class=PlainTextResponse)
    def checkpoint(log: Log) -> str:
        """The database's signed checkpoint, even after a rollback, so that watchers see that."""
        return signed_head(log).note

    @router.get("/public-key", response_class=PlainTextResponse)
    def public_key(log: Log) -> str:
        """The key that signs checkpoints and receipts. Get it once, by a way that you trust."""
        return f"{log.public_key}\n"

    @router.get("/consistency")
    def consistency(
        log: Log, old: Annotated[int, Query(ge=1)], new: Annotated[int | None, Query(ge=1)] = None
    ) -> Consistency:
        """Proof that the log at size `new`, by default its latest, starts with the log at `old`."""
        size = signed_head(log).size
        if not old <= (new := new or size) <= size:
            raise HTTPException(404, f"the log has {size} entries; ask for old <= new <= {size}")
        proof = log.consistency_proof(old, new)
        return Consistency(old=old, new=new, proof=[base64.b64encode(h).decode() for h in proof])

    return router
