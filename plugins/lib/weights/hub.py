"""The model hub and its cache. What is cached is never asked for, and a dead hub fails fast."""

from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

from sealmark.core.errors import ModelError
from sealmark.plugins.lib.weights.libraries import require_libraries
from sealmark.plugins.lib.weights.quiet import quiet_hub

_MOST_SECONDS = 30


class NoSuchFile(ModelError):
    """The model is there, and has no file of that name."""


def unreachable(repository: str) -> ModelError:
    return ModelError(
        f"model {repository} is neither a folder here nor within reach on the hub; "
        "check its name, the network and your access to it, or use a local copy"
    )


def cached_folder(repository: str, commit: str) -> Path:
    """It holds whatever has been downloaded of that revision, and may not exist."""
    require_libraries()
    from huggingface_hub import constants

    return Path(
        constants.HF_HUB_CACHE, "--".join(["models", *repository.split("/")]), "snapshots", commit
    )


def has_file(repository: str, name: str, revision: str | None) -> bool:
    """One request, where a download would try again for minutes. Raises `ModelError`."""
    require_libraries()
    from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_url

    try:
        with quiet_hub():
            url = hf_hub_url(repository, name, revision=revision)
            get_hf_file_metadata(url, timeout=min(_MOST_SECONDS, constants.HF_HUB_ETAG_TIMEOUT))
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise ModelError(
                f"the hub refuses model {repository} ({status}); check its name, and if it is "
                "gated, accept its licence on its page there and log in with `hf auth login`"
            ) from error
        is_unknown = isinstance(
            error, errors.RepositoryNotFoundError | errors.RevisionNotFoundError
        )
        if status != HTTPStatus.NOT_FOUND or is_unknown:
            raise unreachable(repository) from error
        return False
    return True


def download(repository: str, name: str, revision: str | None) -> Path:
    """A commit's file comes from the cache if it can. A branch's does if the hub is down."""
    require_libraries()
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, name, revision=revision)
    if cached is None or not cached_folder(repository, revision or "-").is_dir():
        try:
            exists = has_file(repository, name, revision)
        except ModelError:
            if cached is None:
                raise
        else:
            # Asked even for a file that is not there, since the cache then remembers that.
            with suppress(Exception), quiet_hub():
                return Path(hf_hub_download(repository, name, revision=revision))
            if exists:
                raise unreachable(repository)
            cached = None
    if not isinstance(cached, str):
        raise NoSuchFile(f"model {repository} has no {name}")
    return Path(cached)
