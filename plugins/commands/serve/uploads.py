"""Takes an upload into memory, within limits of size and time. Nothing reaches the disk."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from sealmark.core.errors import RequestError
from sealmark.core.verifying.options import Labels

MAX_BYTES = 50_000_000
IDLE_SECONDS = 20.0
_TOTAL_SECONDS = 120.0
_ENVELOPE_BYTES = 16_384
_CLOSE = {"Connection": "close"}


@dataclass(frozen=True)
class Upload:
    image: bytes
    case: str | None


class _InMemory(MultiPartParser):
    spool_max_size = MAX_BYTES + _ENVELOPE_BYTES


async def receive(request: Request, bare: bool = False) -> Upload:
    """A form with the field `image`; or, if `bare` is allowed, the file as the whole body."""
    is_form = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
    if not (is_form or bare):
        raise HTTPException(415, "send multipart/form-data, with the file in the field `image`")
    _require_size(int(request.headers.get("content-length", 0)) - _ENVELOPE_BYTES)
    parser = _InMemory(request.headers, _limited(request), max_files=1, max_fields=4)
    try:
        async with asyncio.timeout(_TOTAL_SECONDS):
            if not is_form:
                return Upload(b"".join([chunk async for chunk in _limited(request)]), None)
            form = await parser.parse()
    except TimeoutError:
        raise HTTPException(408, "the upload stalled; send it again", _CLOSE) from None
    except (MultiPartException, ClientDisconnect, ValueError, LookupError):
        raise HTTPException(400, "the form is malformed, or has more than one file") from None
    try:
        image, case = form.get("image"), form.get("case")
        if not isinstance(image, UploadFile) or isinstance(case, UploadFile):
            raise HTTPException(422, "the field `image` must be a file; URLs are not fetched")
        _require_size(image.size or 0)
        Labels(case=case)  # refuses what the log would not take
        return Upload(await image.read(), case or None)
    except RequestError as error:
        raise HTTPException(422, str(error)) from None
    finally:
        await form.close()


async def _limited(request: Request) -> AsyncGenerator[bytes, None]:
    chunks, total = request.stream(), 0
    while True:
        async with asyncio.timeout(IDLE_SECONDS):
            if (chunk := await anext(chunks, None)) is None:
                return
        total += len(chunk)
        _require_size(total - _ENVELOPE_BYTES)
        yield chunk


def _require_size(count: int) -> None:
    if count > MAX_BYTES:
        raise HTTPException(413, f"the file is over {MAX_BYTES // 10**6} MB; send a smaller copy")
