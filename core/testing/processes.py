"""Runs a role in another process: one process seals an image, and another verifies it."""

import os
import pickle
import runpy
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pytest

from sealmark.core.discovery import load_plugins
from sealmark.core.profiles.stack import Stack, StackBuilder

SALTED = "a new process gives another result; use no `hash()`, clock or unkeyed randomness"


def in_another_process(
    request: pytest.FixtureRequest, stack: Stack, work: Callable[..., Any], *arguments: object
) -> Any:
    """`work(stack, *arguments)`, there. Plugins that aren't installed come from the test file."""
    source = (str(request.path), request.cls.__name__) if request.cls.plugins else None
    # Python salts `hash` in each process, unless this variable holds it still.
    variables = os.environ | {"PYTHONHASHSEED": "random", "PYTHONPATH": os.pathsep.join(sys.path)}
    with TemporaryDirectory() as folder:
        (file := Path(folder, "job")).write_bytes(
            pickle.dumps((source, stack.profile, work, arguments))
        )
        command: Sequence[str] = sys.executable, "-m", __name__, str(file)
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        if done.returncode:
            pytest.fail(f"the plugin could not run in a new process:\n{done.stderr}")
        return pickle.loads(file.read_bytes())


def _run(file: Path) -> None:
    source, profile, work, arguments = pickle.loads(file.read_bytes())
    plugins = runpy.run_path(source[0])[source[1]].plugins if source else ()
    stack = StackBuilder(load_plugins(plugins)).assemble(profile)
    file.write_bytes(pickle.dumps(work(stack, *arguments)))


if __name__ == "__main__":
    _run(Path(sys.argv[1]))
