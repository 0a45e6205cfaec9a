import shutil
import socket
import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import pytest
import requests
import uvicorn

import sealmark
from sealmark.core.io.images import saved
from sealmark.core.verdict import Effort
from sealmark.plugins.commands.serve.access import Access, Policy
from sealmark.plugins.commands.serve.app import create_app
from sealmark.plugins.commands.serve.connections import IdleTimeoutProtocol
from sealmark.plugins.commands.serve.tokens import Tokens
from sealmark.plugins.lib.forgery import paste
from sealmark.registry.audit.log import AuditLog


@pytest.fixture
def audited(home, sealed, tmp_path):
    path = shutil.copytree(home.path, tmp_path / "home")
    with closing(AuditLog.enable(path)) as log:
        yield SimpleNamespace(path=path, log=log, tokens=Tokens(path))


@pytest.fixture
def tampered(sealed, photos):
    return saved(paste(sealed[0].image, photos[0], np.random.default_rng(0), 0.5)[0], "PNG")


@pytest.fixture
def start(audited):
    """Runs the real server on loopback, in a thread."""
    with ExitStack() as running:

        def run(queue=64, **policy):
            access = Access(audited.tokens, Policy(**policy))
            app = create_app(sealmark.load(audited.path), access, 1e-6, Effort.QUICK, queue)
            listener = running.enter_context(socket.create_server(("127.0.0.1", 0)))
            server = uvicorn.Server(
                uvicorn.Config(
                    app, log_level="warning", proxy_headers=False, http=IdleTimeoutProtocol
                )
            )
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            running.callback(thread.join)
            running.callback(setattr, server, "should_exit", True)
            port = listener.getsockname()[1]
            url = f"http://127.0.0.1:{port}"

            def post(image, headers=None, **options):
                return requests.post(
                    f"{url}/v1/verify", files={"image": image}, headers=headers, **options
                )

            return SimpleNamespace(
                url=url, port=port, post=post, get=lambda path, **o: requests.get(url + path, **o)
            )

        yield run
