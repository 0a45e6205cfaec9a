"""Moves keys between homes, in one encrypted file that can carry their models too."""

import logging
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from sealmark.core.errors import ModelError, UnavailableError
from sealmark.core.hookspecs import KeyEvent
from sealmark.core.io.files import creating
from sealmark.core.profiles.loaded_key import EMBEDDER, LoadedKey, Part
from sealmark.core.profiles.pins import REVISION, Pin
from sealmark.core.profiles.profile import Profile
from sealmark.core.profiles.stack import Stack, StackBuilder
from sealmark.core.verdict import Effort
from sealmark.registry import vault
from sealmark.registry.archive import (
    CONFIG,
    PackedFile,
    opened,
    pack,
    read_manifest,
    unpack,
    write_manifest,
)
from sealmark.registry.keyring import Keyring
from sealmark.registry.probes import Probes
from sealmark.registry.store import Store

_log = logging.getLogger(__name__)


class _Manifest(BaseModel):
    model_config = CONFIG

    version: Literal[1] = 1
    keyring: Keyring
    profiles: dict[str, Profile]
    probes: dict[str, Probes]
    models: dict[Annotated[str, Field(pattern=rf"^({REVISION})$")], list[PackedFile]] = {}


@dataclass(frozen=True)
class Imported:
    before: Keyring
    after: Keyring
    models: int


def export_keys(store: Store, path: Path, passphrase: str, with_models: bool = False) -> Keyring:
    """Write every key, with its profile and probes. The log's signing key is not among them."""
    vault.require_strong(passphrase)
    store.hear_of_revocations()
    builder = StackBuilder(store.catalog)
    with creating(path) as file, zipfile.ZipFile(file, "w") as archive:
        stacks = _settled(store, builder, with_models)
        keyring = Keyring(keys=[entry for entry in store.keyring().keys if entry.id in stacks])
        models: dict[str, list[PackedFile]] = {}
        for entry in keyring.keys:
            # Another host must compare its models with the sealer's, not start a record of its own.
            if with_models or not (entry.pending or store.probes_path(entry.id).exists()):
                _probe(store.load_key(entry, stacks[entry.id]), required=with_models)
            for _, model, _ in stacks[entry.id].models() if with_models else ():
                if (revision := str(Pin.parse(model.pin()).revision)) not in models:
                    models[revision] = [pack(archive, *pair) for pair in model.files().items()]
        manifest = _Manifest(
            keyring=keyring,
            profiles={key_id: stack.profile for key_id, stack in stacks.items()},
            probes={key_id: Probes.read(store.probes_path(key_id)) for key_id in stacks},
            models=models,
        )
        write_manifest(archive, "key-export", manifest, passphrase)
        store.record_events(KeyEvent(entry.id, "exported") for entry in keyring.keys)
    return keyring


def import_keys(
    store: Store, path: Path, passphrase: vault.Passphrase, new_passphrase: Callable[[], str | None]
) -> Imported:
    """Merge an export into the home. No key is lost, and no revocation undone.

    A keyring that this starts is encrypted with any `new_passphrase`.
    """
    builder = StackBuilder(store.catalog)
    with opened(path, "key export") as archive:
        manifest = read_manifest(archive, "key-export", _Manifest, passphrase)
        for entry in manifest.keyring.keys:  # a missing plugin would make the home unusable
            store.stack(entry, builder, manifest.profiles[entry.id])
        for revision, files in manifest.models.items():
            unpack(archive, files, store.model_path(revision), store.path)
    store.set_aside_if_damaged()

    before = Keyring()

    def edit(keyring: Keyring) -> Keyring:
        nonlocal before
        before, merged = keyring, keyring.merged(manifest.keyring)
        for entry in manifest.keyring.keys:
            # A key that was pinned elsewhere first takes the profile that names those revisions.
            known = any(o.id == entry.id and (entry.pending or not o.pending) for o in keyring.keys)
            own = store.profile_path(entry.id)
            profile = Profile.read(own) if known and own.exists() else manifest.profiles[entry.id]
            declared = [str(size) for size in builder.assemble(profile).generator.sizes]
            added = [size for size in merged.find(entry.id).sizes if size not in declared]
            if added:
                profile = profile.replace(generator=profile.generator | {"sizes": declared + added})
            if added or not (known and own.exists()):
                store.write_profile(entry.id, profile)
            manifest.probes[entry.id].merge_into(store.probes_path(entry.id))
        return merged

    store.record_events(KeyEvent(entry.id, "imported") for entry in manifest.keyring.keys)
    after = store.change(edit, may_start=True, new_passphrase=new_passphrase())
    return Imported(before, after, len(manifest.models))


def _settled(store: Store, builder: StackBuilder, strict: bool) -> dict[str, Stack]:
    """By key id, each stack, pinned if it can be: two homes must not pin one key differently."""
    stacks, faults = {}, []
    for entry in store.keyring().keys:
        stack = store.stack(entry, builder)
        try:
            stacks[entry.id] = store.pin_and_save(entry, stack, builder)
        except (ModelError, UnavailableError) as error:
            if stack.inverters[0].reads_pixels and not strict:
                stacks[entry.id] = store.pin_and_save(entry, stack, builder, pin=False)
                continue
            faults.append(error)
            _log.warning("Key %s has sealed nothing and is left out: %s.", entry.id[:8], error)
    if not stacks:
        raise faults[0]
    return stacks


def _probe(loaded_key: LoadedKey, required: bool) -> None:
    """This also fetches the weights: all of them if `required`, else those of a usual check."""
    inverters = loaded_key.stack.inverters_at(Effort.THOROUGH if required else Effort.NORMAL)
    parts: list[Part] = [*loaded_key.light_parts, *inverters, EMBEDDER]
    try:
        for part in parts:
            loaded_key.run_drift_check(part)
    except (ModelError, UnavailableError) as error:
        if required:
            raise
        _log.warning("Key %s goes without some of its probes: %s.", loaded_key.key_id[:8], error)
