"""`sealmark c2pa`."""

from collections.abc import Sequence
from pathlib import Path

import click
from PIL import Image

from sealmark.core.catalog import Catalog
from sealmark.core.cli.terminal import terminal
from sealmark.core.errors import RequestError, needing_extra
from sealmark.core.sealing.sealed import Sealed
from sealmark.plugins.integrations.c2pa.certificates import fault
from sealmark.plugins.integrations.c2pa.pem import as_pem, read_certificates
from sealmark.plugins.integrations.c2pa.settings import Settings, Signer
from sealmark.plugins.lib.cli.options import PATH
from sealmark.plugins.lib.cli.session import default_store


@click.group()
def c2pa() -> None:
    """Content Credentials: a signed manifest in each generated file, beside the watermark."""


@c2pa.command()
@click.argument("certificate", type=PATH)
@click.argument("key", type=PATH)
@click.option(
    "--timestamp-url",
    metavar="URL",
    help="An RFC 3161 authority. Without one, manifests expire with the certificate.",
)
@click.pass_obj
def enable(catalog: Catalog, certificate: Path, key: Path, timestamp_url: str | None) -> None:
    """Sign all that `generate` makes from now on. Both files are PEM, and stay where they are."""
    with needing_extra("c2pa"):
        from sealmark.plugins.integrations.c2pa.reading import read_manifest
        from sealmark.plugins.integrations.c2pa.signing import sign
    signer = Signer(
        certificate=certificate.absolute(), key=key.absolute(), timestamp_url=timestamp_url
    )
    chain = read_certificates(certificate)
    trial = read_manifest(sign(Sealed.of(Image.new("RGB", (8, 8)), None, None), signer).png, "")
    if trial is None or trial.facts["state"] != "untrusted":
        problems = ", ".join(trial.facts["problems"]) if trial else "none was written"
        raise RequestError(
            f"{certificate} signs manifests that don't hold ({fault(chain[0]) or problems}); "
            "get another"
        )
    Settings.change(default_store(catalog).path, signer=signer)
    with terminal() as out:
        out.say(f"Generated files will be signed as {trial.facts['signer']!r}.")
        last_day = f"{min(one.not_valid_after_utc for one in chain):%Y-%m-%d}"
        if timestamp_url:
            out.say(f"Signing stops on {last_day}. Timestamped manifests stay valid after that.")
        else:
            out.say(
                f"The certificate expires on {last_day}, and every manifest with it. "
                "Give --timestamp-url to keep them valid."
            )


@c2pa.command()
@click.pass_obj
def disable(catalog: Catalog) -> None:
    """Stop signing."""
    Settings.change(default_store(catalog).path, signer=None)
    click.echo("Generated files will not be signed.")


@c2pa.command()
@click.argument("files", nargs=-1, type=PATH, metavar="FILE...")
@click.option("--none", "nobody", is_flag=True, help="Trust no one.")
@click.pass_obj
def trust(catalog: Catalog, files: Sequence[Path], nobody: bool) -> None:
    """Trust manifests whose chain ends in one of these roots. They replace any given before."""
    if bool(files) == nobody:
        raise RequestError("give either PEM files of root certificates, or --none")
    roots = [certificate for file in files for certificate in read_certificates(file)]
    Settings.change(default_store(catalog).path, anchors=as_pem(roots).decode())
    with terminal() as out:
        for root in roots:
            out.say(f"Trusting {root.subject.rfc4514_string()}")
        out.say("No other root is trusted.")
