"""Who is asking, and whether they may."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv6Address, IPv6Network, ip_address, ip_network
from typing import Literal
from urllib.parse import urlsplit

import limits
from fastapi import HTTPException, Request
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from sealmark.core.errors import RequestError
from sealmark.plugins.commands.serve.tokens import ANONYMOUS_ACTOR, LOCAL_ACTOR, Tokens

DEFAULT_RATE = 60
_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip", "x-original-", "cf-", "x-envoy-")
_PROXY_ENDINGS = ("client-ip", "connecting-ip")
_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Caller:
    kind: Literal["local", "token", "anonymous"]
    name: str
    """For the log."""
    details: bool = False
    network: str = ""
    """What tells anonymous callers apart. It is never stored."""


@dataclass(frozen=True)
class Policy:
    """The operator's choices of who is let in."""

    address: str = "127.0.0.1"
    names: Sequence[str] = ()
    rate: int | None = None
    public: bool = False
    origins: Sequence[str] = ()
    proxies: Sequence[str] = ()


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Access:
    """Unless the service is public, everyone needs a token once it listens beyond loopback, or has
    a name, or any token exists: a tunnel or a silent proxy looks just like a local caller.
    """

    def __init__(self, tokens: Tokens, policy: Policy) -> None:
        self._tokens, self._rate, self.public = tokens, policy.rate, policy.public
        self._names = {_checked_name(name) for name in policy.names}
        self.origins = [_checked_origin(origin, policy.public) for origin in policy.origins]
        self.proxies = [_checked_proxy(proxy) for proxy in policy.proxies]
        self.exposed = bool(policy.public or self._names or self.proxies) or not is_loopback(
            policy.address
        )
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    def require_own_site(self, request: Request) -> None:
        """Keeps other sites' pages out, also when their name has been pointed at this machine."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        name = _host_name(f"//{host}")
        anything = self.exposed and not self._names  # there, such a page gains nothing
        if not (anything or name in self._names or is_loopback(name)):
            raise HTTPException(403, "this service has another name; its operator can add --name")
        if origin is None or origin in self.origins or "*" in self.origins:
            return
        if (
            origin.partition("://")[2].lower() != host.lower()
            and _host_name(origin) not in self._names
        ):
            raise HTTPException(
                403, "that site's pages are refused; the operator can add --allow-origin"
            )

    def identify(self, request: Request) -> Caller:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if not scheme and self.public:
            network = _network(request.client.host if request.client else "")
            return Caller("anonymous", ANONYMOUS_ACTOR, network=network)
        if not scheme and self._is_local(request):
            return Caller("local", LOCAL_ACTOR)
        if scheme.lower() == "bearer" and (token := self._tokens.find(secret.strip())):
            return Caller("token", token.name, token.details)
        reason = "that token is not known here" if scheme else "this needs a bearer token"
        raise HTTPException(
            401, f"{reason}; ask the operator for one", {"WWW-Authenticate": "Bearer"}
        )

    def spend(self, caller: Caller, purpose: Literal["images", "lookups"]) -> None:
        """Count one request against the caller's rate."""
        if self._rate is None and caller.kind == "local":
            return
        rate = limits.RateLimitItemPerMinute(self._rate or DEFAULT_RATE)
        account = purpose, caller.kind, caller.name, caller.network
        if not self._limiter.hit(rate, *account):
            wait = self._limiter.get_window_stats(rate, *account).reset_time - time.time()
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


def _network(host: str) -> str:
    """One subscriber has a whole IPv6 /64, and often a /56, to pick addresses from."""
    try:
        address = ip_address(host)
    except ValueError:
        return ""
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or IPv6Network((int(address), 56), strict=False))
    return str(address)


def _checked_name(name: str) -> str:
    if not name or "/" in name or ":" in name:
        raise RequestError(f"--name {name!r} is no bare host name; write it like marks.example.org")
    return name.lower()


def _checked_origin(origin: str, public: bool) -> str:
    """As a browser spells it."""
    if origin == "*" and public:
        return origin
    with suppress(ValueError):
        parts = urlsplit(origin.strip().lower())
        if parts.scheme in _DEFAULT_PORTS and parts.hostname and parts.path in ("", "/"):
            is_default = parts.port == _DEFAULT_PORTS[parts.scheme]
            host = parts.netloc.rpartition(":")[0] if is_default else parts.netloc
            return f"{parts.scheme}://{host.encode('idna').decode()}"
    raise RequestError(
        f"--allow-origin {origin!r} is no origin; write it like https://example.org, "
        "or with --public as *"
    )


def _checked_proxy(proxy: str) -> str:
    try:
        return str(ip_network(proxy.strip(), strict=False))
    except ValueError:
        raise RequestError(
            f"--trust-proxy {proxy!r} is no address; write it like 127.0.0.1 or 10.0.0.0/8"
        ) from None
