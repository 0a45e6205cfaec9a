"""The application: its routes, and what every response goes through."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, JSONResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException as AnyHTTPException
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from sealmark.core.errors import SealmarkError
from sealmark.core.home import Home
from sealmark.core.labels import MAX_LABEL_LENGTH
from sealmark.core.verdict import Effort
from sealmark.core.verifying.options import Options
from sealmark.plugins.commands.serve.access import Access, Caller
from sealmark.plugins.commands.serve.answers import About, Answer, answer, problems
from sealmark.plugins.commands.serve.batcher import Unavailable
from sealmark.plugins.commands.serve.checker import Checker
from sealmark.plugins.commands.serve.log_routes import LogAccess, log_routes
from sealmark.plugins.commands.serve.manifest_routes import manifest_routes
from sealmark.plugins.commands.serve.metrics import Metrics
from sealmark.registry.provider import read_provider

_PAGE = {"/": "index.html", "/page.js": "page.js", "/page.css": "page.css"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_FORM = {
    "type": "object",
    "required": ["image"],
    "properties": {
        "image": {"type": "string", "format": "binary", "description": "At most 50 MB."},
        "case": {"type": "string", "maxLength": MAX_LABEL_LENGTH, "description": "For the log."},
    },
}
_log = logging.getLogger(__name__)


def create_app(
    home: Home, access: Access, fpr: float, effort: Effort, queue: int, threads: int | None = None
) -> FastAPI:
    checker = Checker(home, access, Options(fpr, effort), queue, threads)
    metrics = checker.metrics

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        models = asyncio.create_task(checker.batcher.run())
        yield  # the server has answered every request that it took before it goes on
        models.cancel()

    app = FastAPI(
        title="Sealmark",
        version=version("sealmark"),
        lifespan=lifespan,
        docs_url=None,  # those pages load scripts from elsewhere
        redoc_url=None,
        responses=problems(401, 403, 422, 503),
    )
    _guard(app, access, metrics)

    def identify(
        request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]
    ) -> Caller:
        return access.identify(request)

    @app.post(
        "/v1/verify",
        responses=problems(400, 408, 413, 415, 429),
        openapi_extra={
            "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}}
        },
    )
    async def verify(
        request: Request, caller: Annotated[Caller, Depends(identify)], preview: bool = False
    ) -> Answer:
        """Decide about one image. With the audit log on, the decision is recorded first."""
        provider = read_provider(home.path)
        async with checker.checking(request, caller) as (decision, picture):
            return await asyncio.to_thread(
                answer, decision, picture, provider, caller.details, preview
            )

    @app.get("/v1/about")
    def about() -> About:
        """Whose checker this is. It needs no token."""
        return About(provider=read_provider(home.path), public=access.public)

    @app.get("/healthz")
    def health() -> dict[str, str]:
        """503 unless the keys load and the audit log can take entries. It needs no token."""
        checker.require_health()
        return {"status": "ok"}

    @app.get("/metrics", response_class=PlainTextResponse)
    def prometheus(caller: Annotated[Caller, Depends(identify)]) -> Response:
        if not (caller.details or caller.kind == "local"):
            raise HTTPException(403, "metrics need a token that allows details")
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    def spend(caller: Annotated[Caller, Depends(identify)]) -> None:
        access.spend(caller, "lookups")

    opened = LogAccess(home.path)
    app.include_router(log_routes(opened), dependencies=[Depends(spend)], responses=problems(429))
    app.include_router(manifest_routes(opened, checker, identify, Depends(spend)))
    for route, name in _PAGE.items():
        app.add_api_route(
            route, _file(Path(__file__).with_name("page") / name), include_in_schema=False
        )
    return app


def _guard(app: FastAPI, access: Access, metrics: Metrics) -> None:
    def refuse(_: Request, error: Exception) -> Response:
        if isinstance(error, AnyHTTPException):
            return JSONResponse({"error": error.detail}, error.status_code, error.headers)
        if isinstance(error, RequestValidationError):
            return JSONResponse({"error": f"{error.errors()[0]['loc'][-1]} is missing or bad"}, 422)
        if isinstance(error, SealmarkError):  # its words may name paths and databases
            _log.warning("A request failed: %s", error)
        return JSONResponse({"error": "the service can't answer now; tell its operator"}, 503)

    for kind in (AnyHTTPException, RequestValidationError, SealmarkError, Unavailable):
        app.add_exception_handler(kind, refuse)

    @app.middleware("http")
    async def every_request(
        request: Request, go_on: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        try:
            access.require_own_site(request)
        except HTTPException as error:
            response = refuse(request, error)
        else:
            response = await go_on(request)
        response.headers.update(_HEADERS)
        metrics.responses.labels(response.status_code).inc()
        return response

    if access.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=access.origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization"],
            expose_headers=["Retry-After"],
        )
    if access.proxies:
        app.add_middleware(ProxyHeadersMiddleware, trusted_hosts=access.proxies)


def _file(path: Path) -> Callable[[], Response]:
    return lambda: FileResponse(path)
