"""`sealmark generate`."""

import re
from contextlib import ExitStack
from pathlib import Path

import click

from sealmark.core.catalog import Catalog
from sealmark.core.cli.shell import EXIT_CHECK_FAILED, EXIT_ERROR
from sealmark.core.cli.terminal import terminal
from sealmark.core.errors import ItemError, RequestError, SelfCheckError
from sealmark.core.io.files import prepare_folder, write_new
from sealmark.core.io.text import read_prompts
from sealmark.core.sealing.sealed import Sealed
from sealmark.plugins.lib.cli.options import PATH, hardware_options
from sealmark.plugins.lib.cli.session import default_store

MAX_IMAGES = 1_000_000


@click.command()
@click.argument("prompt", required=False)
@click.option("--prompts", "file", type=PATH, metavar="FILE", help="One prompt a line.")
@click.option(
    "-n", "count", type=click.IntRange(1), default=1, metavar="COUNT", help="Images a prompt."
)
@click.option("--seed", type=int, metavar="N", help="Image i uses seed N + i.  [default: random]")
@click.option("--size", metavar="WxH", help="[default: the model's own]")
@click.option("--steps", type=int, metavar="N", help="[default: the profile's]")
@click.option("--guidance", type=float, metavar="SCALE", help="[default: the profile's]")
@click.option("--negative-prompt", metavar="TEXT", help="What the images should not show.")
@click.option(
    "-o", "folder", type=PATH, default=".", metavar="DIR", help="Where to write.  [default: here]"
)
@click.option("--owner", metavar="NAME", help="Whom they are for, kept beside the audit log.")
@click.option("--no-watermark", is_flag=True, help="Generate from the seed's own noise.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object an image.")
@hardware_options
@click.pass_obj
def generate(
    catalog: Catalog,
    /,
    prompt: str | None,
    file: Path | None,
    count: int,
    seed: int | None,
    size: str | None,
    folder: Path,
    no_watermark: bool,
    as_json: bool,
    steps: int | None,
    guidance: float | None,
    negative_prompt: str | None,
    owner: str | None,
    **hardware: str | None,
) -> int:
    """Generate sealed images, as PNG. Each one's mark is checked before it is written.

    No file is overwritten. Exits with 1 if an image fails its self-check, and 2 on an error.
    """
    if file and prompt is not None:
        raise RequestError("give either a prompt or --prompts, not both")
    distinct: list[str | None] = [*read_prompts(file)] if file else [prompt]
    if len(distinct) * count > MAX_IMAGES:
        raise RequestError(f"that is over {MAX_IMAGES:,} images; split the run")
    prompts = [text for text in distinct for _ in range(count)]
    status = 0
    with terminal() as out, ExitStack() as bar:
        # Before the bar, since it may ask for a passphrase.
        home = default_store(catalog).open(**hardware)
        advance = bar.enter_context(out.progress("Generating", len(prompts)))
        results = home.generate_many(
            prompts,
            seed=seed,
            size=size,
            watermark=not no_watermark,
            steps=steps,
            guidance=guidance,
            negative_prompt=negative_prompt,
            owner=owner,
        )
        prepare_folder(folder)
        best = home.keys.load_active().stack.detector.best_verdict
        for text, result in zip(prompts, results, strict=True):
            advance()
            if isinstance(result, ItemError):
                failed_check = isinstance(result, SelfCheckError)
                status = max(status, EXIT_CHECK_FAILED if failed_check else EXIT_ERROR)
                if as_json:
                    out.json({"prompt": text, "error": str(result)})
                else:
                    out.note(("failed  ", "bold red"), f"{text or 'image'}: {result}")
                continue
            path = write_new(folder, _stem(result), ".png", result.png)
            if as_json:
                fields = ("prompt", "seed", "attempts", "key_id", "seal_id", "verdict")
                out.json({"path": str(path)} | {name: getattr(result, name) for name in fields})
            else:
                retried = f", attempt {result.attempts}" if result.attempts > 1 else ""
                if result.verdict and result.verdict != best:
                    retried += f"; its mark is weak, so it reads as {result.verdict}"
                label = ("unmarked  ", "bold") if no_watermark else ("sealed  ", "bold green")
                out.say(label, str(path), (f"  seed {result.seed}{retried}", "dim"))
    return status


def _stem(sealed: Sealed) -> str:
    words = "-".join(re.findall(r"\w+", (sealed.prompt or "").lower()))[:48].strip("-")
    return f"{words or 'image'}-{sealed.seed}{'' if sealed.key_id else '-unmarked'}"
