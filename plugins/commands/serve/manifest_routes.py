"""C2PA's soft binding resolution API, by which a stripped copy gets its manifest back."""

import asyncio
import base64
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response
from pydantic import BaseModel

from sealmark.core.verdict import Verdict
from sealmark.plugins.commands.serve.access import Caller
from sealmark.plugins.commands.serve.answers import manifest_of, problems
from sealmark.plugins.commands.serve.checker import Checker
from sealmark.plugins.commands.serve.log_routes import LogAccess
from sealmark.plugins.lib.soft_binding import ALGORITHM
from sealmark.registry.audit.log import AuditLog
from sealmark.registry.records import manifests

_MEDIA_TYPE = "application/c2pa"
_FILE = {"schema": {"type": "string", "format": "binary"}}
Most = Annotated[int, Query(alias="maxResults", ge=1)]


class Match(BaseModel):
    manifestId: str


class Matches(BaseModel):
    matches: list[Match]


def manifest_routes(
    opened: LogAccess, checker: Checker, identify: Callable[..., Caller], spend: Any
) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["C2PA"], responses=problems(400, 404, 429))
    Log = Annotated[AuditLog, Depends(opened)]

    @router.get("/services/supportedAlgorithms")
    def supported_algorithms() -> dict[str, list[dict[str, str]]]:
        """Ours is not yet on C2PA's list of algorithms."""
        return {"watermarks": [{"alg": ALGORITHM}], "fingerprints": []}

    @router.get("/matches/byBinding", dependencies=[spend])
    def by_binding(log: Log, alg: str, value: str, most: Most = 10) -> Matches:
        """The manifests that name a seal id, whose 16 bytes `value` gives in base64."""
        _require_ours(alg)
        try:  # a plus that was not escaped arrives as a space
            seal_id = base64.b64decode(value.replace(" ", "+"), validate=True).hex()
        except ValueError:
            raise HTTPException(400, "the value is not base64") from None
        return Matches(
            matches=[Match(manifestId=i) for i in manifests.ids_for(log, seal_id)[:most]]
        )

    @router.post(
        "/matches/byContent",
        responses=problems(408, 413),
        openapi_extra={"requestBody": {"required": True, "content": {"image/*": _FILE}}},
    )
    async def by_content(
        request: Request,
        caller: Annotated[Caller, Depends(identify)],
        log: Log,
        alg: str = ALGORITHM,
        most: Most = 10,
    ) -> Matches:
        """The manifests that this image's watermark leads to. The check is logged as any other."""
        _require_ours(alg)
        async with checker.checking(request, caller, bare=True) as (decision, _):
            found = [own] if (own := manifest_of(decision)) else []
        # A retouch may have kept its source's mark, and then a copy could be of either.
        if found and decision.seal_id and decision.verdict != Verdict.REVOKED:
            found += await asyncio.to_thread(manifests.ids_for, log, decision.seal_id)
        return Matches(matches=[Match(manifestId=one) for one in dict.fromkeys(found)][:most])

    @router.get(
        "/manifests/{manifestId}",
        dependencies=[spend],
        response_class=Response,
        responses={200: {"content": {_MEDIA_TYPE: _FILE}}},
    )
    def manifest(log: Log, manifest_id: Annotated[str, Path(alias="manifestId")]) -> Response:
        """The manifest store, as it was signed."""
        if not manifest_id.isprintable() or (data := manifests.fetch(log, manifest_id)) is None:
            raise HTTPException(404, "no manifest has that id")
        return Response(data, media_type=_MEDIA_TYPE)

    return router


def _require_ours(algorithm: str) -> None:
    if algorithm != ALGORITHM:
        raise HTTPException(400, f"the only algorithm here is {ALGORITHM}")
