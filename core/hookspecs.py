"""The hooks. A plugin is a module named by the entry-point group `sealmark`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import pluggy

if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Sequence
    from pathlib import Path

    from sealmark.core.home import Home
    from sealmark.core.io.images import Attachment
    from sealmark.core.profiles.loaded_key import LoadedKey
    from sealmark.core.profiles.presets import Preset
    from sealmark.core.sealing.sealed import Sealed, SignedFile
    from sealmark.core.verdict import Decision, SealRecord

hookspec = pluggy.HookspecMarker("sealmark")
hookimpl = pluggy.HookimplMarker("sealmark")

Scheme = dict[str, dict[str, Any]]


class KeyEvent(NamedTuple):
    key_id: str
    event: str
    """The key's state (staged, active, retired or revoked), or else "exported", "imported"
    or "calibrated".
    """


class Register(Protocol):
    def __call__(self, name: str, factory: Callable[..., Any] | str, summary: str = "") -> None:
        """Register `factory` under `name`. A "module:attribute" string is imported on first use."""


@hookspec
def register_generators(register: Register) -> None:
    """Register model adapters: `factory(**options)` gives a `Generator`."""


@hookspec
def register_embedders(register: Register) -> None:
    """`factory(**options)` gives an `Embedder`."""


@hookspec
def register_hashers(register: Register) -> None:
    """`factory(**options)` gives a `Hasher`."""


@hookspec
def register_samplers(register: Register) -> None:
    """`factory(**options)` gives a `Sampler`."""


@hookspec
def register_inverters(register: Register) -> None:
    """`factory(**options)` gives an `Inverter`."""


@hookspec
def register_detectors(register: Register) -> None:
    """`factory(**options)` gives a `Detector`."""


@hookspec
def register_schemes(register: Register) -> None:
    """`factory()` gives the hasher, sampler, inverter and detector tables of a profile.

    A further table, `defaults`, may give by role the options that suit the scheme. They go to any
    plugin in that role that has them, unless the user sets them.
    """


@hookspec
def register_attacks(register: Register) -> None:
    """Register attacks for `evaluate`: `factory(**options)` gives an `Attack`."""


@hookspec
def register_models(register: Register) -> None:
    """Register names for `--model`: `factory()` gives a `Preset`."""


@hookspec
def register_commands(register: Register) -> None:
    """Register subcommands: the factory is a `click.Command`."""


@hookspec(firstresult=True)
def default_name(kind: str) -> str | None:
    """Give the "model" or the "scheme" of a first key, for when the user names none."""


@hookspec(firstresult=True)
def preset_for_model(location: str) -> Preset | None:
    """Give a preset for a hub id or folder, if the model there is of your family."""


@hookspec(firstresult=True)
def wrap_pipeline(home: Home, pipeline: object) -> object | None:
    """For `home.wrap`: give a stand-in that seals, if you know the pipeline's library."""


@hookspec(firstresult=True)
def finish_file(folder: Path, sealed: Sealed) -> bytes | SignedFile | None:
    """For the home in `folder`, give `sealed.png` with metadata added and the same pixels."""


@hookspec(firstresult=True)
def keeps_records(folder: Path) -> bool | None:
    """Give True if your `record_seals` keeps the owners of this home's images."""


@hookspec
def record_seals(home: Home, sealed: Sequence[Sealed], key: LoadedKey) -> None:
    """Hear of sealed images before the caller gets them. Raise to withhold them."""


@hookspec(firstresult=True)
def find_records(home: Home, decisions: Sequence[Decision]) -> Sequence[SealRecord | None] | None:
    """For each decision, give what you recorded when its image was sealed."""


@hookspec
def inspect_file(folder: Path, data: bytes) -> Attachment | None:
    """Report what a file holds beside its pixels. Any thread may call this."""


@hookspec
def record_decisions(
    home: Home, decisions: Sequence[Decision], signets: Sequence[LoadedKey]
) -> Sequence[str] | None:
    """Hear of decisions before the caller does. Return a receipt for each, or raise to withhold.

    `signets` are the `LoadedKey`s that were searched, with their profiles.
    """


@hookspec
def revoked_keys(home: Home) -> Collection[str] | None:
    """Give the ids of keys that you know were revoked. The home then revokes them for good."""


@hookspec
def record_key_events(folder: Path, events: Sequence[KeyEvent]) -> None:
    """Hear of transfers, and of every state so far whenever the keyring in `folder` has changed."""
