"""`sealmark serve`."""

import logging
import signal
import socket
import ssl
from pathlib import Path

import click

from sealmark.core.catalog import Catalog
from sealmark.core.cli.terminal import Terminal, terminal
from sealmark.core.errors import RequestError, first_line, needing_extra
from sealmark.core.verdict import Effort
from sealmark.core.verifying.options import require_rate
from sealmark.plugins.commands.serve.tokens import Tokens
from sealmark.plugins.lib.cli.options import hardware_options, search_options, threads_option
from sealmark.plugins.lib.cli.session import default_store
from sealmark.registry.audit.folder import AuditFolder
from sealmark.registry.provider import read_provider

_PATH = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    metavar="ADDRESS",
    help="Beyond loopback, every caller needs a token, or give --public.",
)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, metavar="N")
@click.option(
    "--name",
    "names",
    multiple=True,
    metavar="HOST",
    help="A public host name, as behind a proxy; repeatable. It ends access without a token.",
)
@click.option("--public", is_flag=True, help="Answer anyone, with no token and no scores.")
@click.option(
    "--allow-origin",
    "origins",
    multiple=True,
    metavar="ORIGIN",
    help="A site whose pages may call the service, like https://example.org; repeatable.",
)
@click.option(
    "--trust-proxy",
    "proxies",
    multiple=True,
    metavar="ADDRESS",
    help="A proxy, or a network of them, whose X-Forwarded-For names the caller; repeatable.",
)
@click.option("--tls", type=_PATH, nargs=2, metavar="CERTIFICATE KEY", help="Serve HTTPS.")
@click.option(
    "--rate",
    type=click.IntRange(1),
    metavar="N",
    help="Requests a minute for each caller.  [default: 60, and no limit for a local one]",
)
@click.option(
    "--queue",
    type=click.IntRange(1),
    default=64,
    show_default=True,
    metavar="N",
    help="Images in hand at once. More get a 503.",
)
@search_options(Effort.NORMAL)
@threads_option
@hardware_options
@click.pass_obj
def serve(
    catalog: Catalog,
    /,
    host: str,
    port: int,
    names: tuple[str, ...],
    public: bool,
    origins: tuple[str, ...],
    proxies: tuple[str, ...],
    tls: tuple[Path, Path] | None,
    rate: int | None,
    queue: int,
    threads: int | None,
    fpr: float,
    effort: str,
    **hardware: str | None,
) -> None:
    """Verify over HTTP, so that other people can check images without holding the key.

    It serves a page at /, and describes itself at /openapi.json. On SIGTERM or Ctrl-C, it finishes
    what it has accepted.
    """
    with needing_extra("serve"):
        import uvicorn

        from sealmark.plugins.commands.serve.access import Access, Policy, is_loopback
        from sealmark.plugins.commands.serve.app import create_app
        from sealmark.plugins.commands.serve.connections import IdleTimeoutProtocol
    require_rate(fpr)
    store = default_store(catalog)
    with terminal() as out:
        home, tokens = store.open(**hardware), Tokens(store.path)
        access = Access(tokens, Policy(host, names, rate, public, origins, proxies))
        if not tokens.all() and access.exposed and not public:
            raise RequestError(
                "other machines need tokens; run `sealmark tokens add NAME` first, or give --public"
            )
        if public:
            _advise(out, store.path, behind_unknown_proxy=is_loopback(host) and not proxies)
        if tokens.all() and not tls and not is_loopback(host):
            out.note(
                ("Warning: ", "yellow"), "without --tls, tokens cross the network in the clear."
            )
        if not (tokens.in_use or public):
            out.note("No token is needed on this machine. Make one before any proxy or tunnel.")
        if AuditFolder(store.path).enabled:
            from sealmark.plugins.lib.cli.session import open_log

            with open_log(catalog) as log:
                log.head()
        listener = _bound(host, port)
        with out.progress("Loading the models"):
            for key in home.keys.load_all():
                key.warm_up(Effort(effort))
    config = uvicorn.Config(
        create_app(home, access, fpr, Effort(effort), queue, threads),
        log_level="warning",
        proxy_headers=False,
        server_header=False,
        http=IdleTimeoutProtocol,
        ws="none",
        ssl_certfile=tls[0] if tls else None,
        ssl_keyfile=tls[1] if tls else None,
    )
    try:
        config.load()
    except ssl.SSLError as error:
        raise RequestError(
            f"--tls needs a PEM certificate and its key ({first_line(error)})"
        ) from None
    logging.basicConfig(format="%(asctime)s %(message)s")
    server = uvicorn.Server(config)
    # For before uvicorn has its own handlers, and after, when it raises the signal again.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
    listener.listen()
    shown = f"[{host}]" if ":" in host else host
    click.echo(f"Serving on http{'s' * bool(tls)}://{shown}:{listener.getsockname()[1]}/")
    with listener:
        server.run([listener])


def _advise(out: Terminal, home: Path, behind_unknown_proxy: bool) -> None:
    if read_provider(home) is None:
        out.note("Answers name no provider; `sealmark provider NAME` gives them yours.")
    if not AuditFolder(home).enabled:
        out.note(
            "The audit log is off, so answers have no date or receipt: `sealmark audit enable`."
        )
    if behind_unknown_proxy:
        out.note("Behind a proxy, give --trust-proxy, or all its callers will share one rate.")


def _bound(host: str, port: int) -> socket.socket:
    """Before the models load, so that a taken port is told at once."""
    listener = socket.socket(
        socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP
    )
    # On Windows, SO_REUSEADDR would let a second server share the port.
    listener.setsockopt(
        socket.SOL_SOCKET, getattr(socket, "SO_EXCLUSIVEADDRUSE", socket.SO_REUSEADDR), 1
    )
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise RequestError(
            f"can't listen on {host}:{port} ({error.strerror}); choose another"
        ) from None
    return listener
