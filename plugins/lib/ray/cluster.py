"""Starts or joins a Ray cluster."""

import logging
import os
import secrets
import site
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sealmark.core.errors import PluginError, RequestError, first_line
from sealmark.plugins.lib.ray.pool import Pool

if find_spec("ray") is None:
    raise ModuleNotFoundError(name="ray")

_log = logging.getLogger(__name__)


@contextmanager
def connected(
    address: str | None, workers: int | None, hardware: Mapping[str, str | None]
) -> Iterator[Pool]:
    # Ray prints its own news, which must not get among the results.
    with redirect_stdout(sys.stderr), _joined(address) if address else _started(workers):
        import ray

        resources = ray.cluster_resources()
        gpus = 0 if hardware["device"] == "cpu" else int(resources.get("GPU", 0))
        cores = [int(n["Resources"].get("CPU", 0)) for n in ray.nodes() if n["Alive"]]
        cores = [count for count in cores if count]
        if (workers := workers or gpus or len(cores)) > (room := gpus or sum(cores)) or not room:
            raise RequestError(f"the cluster has room for {room} workers; use fewer --workers")
        each = max(1, min(cores, default=1) // -(-workers // max(1, len(cores))))
        yield Pool(workers, {"num_gpus": 1} if gpus else {"num_cpus": each}, hardware)


@contextmanager
def _joined(address: str) -> Iterator[None]:
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if address != "auto":
        try:  # Ray itself would try for many minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except (OSError, ValueError, OverflowError):
            raise RequestError(
                f"no Ray cluster answers at {address!r}; give HOST:PORT, ray://HOST:PORT or auto"
            ) from None
    if not os.environ.get("RAY_USE_TLS"):
        _log.warning(
            "Without RAY_USE_TLS, all that the workers get crosses the network in the clear."
        )
    with _session(address=address):
        yield


@contextmanager
def _started(workers: int | None) -> Iterator[None]:
    """Workers hold the key, and Ray runs any code that reaches it. So this cluster listens on
    loopback alone, and needs a token that is made for it.

    Ray also asks cloud metadata servers where it runs, unless its home folder describes a cluster.
    """
    if "ray" in sys.modules:
        raise PluginError("Ray was imported before it could be secured; give a cluster's address")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        lasting = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "PYTHONUSERBASE": site.getuserbase(),
        }
        home = str(Path.home())
        os.environ |= lasting | {"HOME": folder}
        cores = max(workers or 1, os.cpu_count() or 1) if workers else None
        with _session(
            address="local",
            num_cpus=cores,
            include_dashboard=False,
            runtime_env={"env_vars": {"HOME": home}},
        ):
            os.environ["HOME"] = home
            yield


@contextmanager
def _session(**options: Any) -> Iterator[None]:
    import ray

    try:
        ray.init(log_to_driver=False, logging_level=logging.ERROR, **options)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise RequestError(f"Ray did not start ({first_line(error)}); check the cluster") from None
    try:
        yield
    finally:
        ray.shutdown()
