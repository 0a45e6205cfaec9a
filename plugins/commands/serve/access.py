"""Who is asking, and whether they may."""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

import limits
from fastapi import HTTPException, Request
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from sealmark.plugins.commands.serve.tokens import LOCAL_ACTOR, Tokens

DEFAULT_RATE = 60
_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip", "x-original-", "cf-", "x-envoy-")
_PROXY_ENDINGS = ("client-ip", "connecting-ip")


@dataclass(frozen=True)
class Caller:
    name: str
    details: bool


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Access:
    """Everyone needs a token once the service listens beyond loopback, or has a public name, or
    any token exists: a tunnel or a silent proxy looks just like a caller on this machine.
    """

    def __init__(
        self, tokens: Tokens, address: str, names: Collection[str], rate: int | None
    ) -> None:
        self._tokens, self._rate = tokens, rate
        self._names = {name.lower() for name in names}
        self.exposed = bool(names) or not is_loopback(address)
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    def require_own_site(self, request: Request) -> None:
        """Keeps other sites' pages out, also when their name has been pointed at this machine."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        name = _host_name(f"//{host}")
        anything = self.exposed and not self._names  # there, such a page would lack a token
        if not (anything or name in self._names or is_loopback(name)):
            raise HTTPException(403, "this service has another name; its operator can add --name")
        if origin is not None and not (
            origin.partition("://")[2].lower() == host.lower() or _host_name(origin) in self._names
        ):
            raise HTTPException(403, "requests from other sites' pages are refused")

    def identify(self, request: Request) -> Caller:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if not scheme and self._is_local(request):
            return Caller(LOCAL_ACTOR, details=True)
        if scheme.lower() == "bearer" and (token := self._tokens.find(secret.strip())):
            return Caller(token.name, token.details)
        reason = "that token is not known here" if scheme else "this needs a bearer token"
        raise HTTPException(
            401, f"{reason}; ask the operator for one", {"WWW-Authenticate": "Bearer"}
        )

    def spend(self, caller: Caller) -> None:
        """Count one request against the caller's rate."""
        if self._rate is None and caller.name == LOCAL_ACTOR:
            return
        rate = limits.RateLimitItemPerMinute(self._rate or DEFAULT_RATE)
        if not self._limiter.hit(rate, caller.name):
            wait = self._limiter.get_window_stats(rate, caller.name).reset_time - time.time()
            raise HTTPException(
                429,
                f"that is over {rate.amount} requests a minute; wait, and try again",
                {"Retry-After": str(max(1, math.ceil(wait)))},
            )

    def _is_local(self, request: Request) -> bool:
        # A proxy connects from loopback too. One that adds no header mostly speaks HTTP/1.0.
        proxied = request.scope["http_version"] == "1.0" or any(
            name.startswith(_PROXY_HEADERS) or name.endswith(_PROXY_ENDINGS)
            for name in request.headers
        )
        peer = request.client.host if request.client else ""
        return is_loopback(peer) and not (self.exposed or proxied or self._tokens.in_use)


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
