"""`sealmark demo`."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import click
from PIL.Image import Image

from sealmark.core.catalog import Catalog
from sealmark.core.cli.terminal import terminal
from sealmark.core.cli.verdicts import show_result
from sealmark.core.io.files import prepare_folder, write_new
from sealmark.core.io.images import saved
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.stack import StackBuilder
from sealmark.plugins.commands.demo.poster import Panel, poster
from sealmark.plugins.lib.cli.options import PATH
from sealmark.plugins.lib.forgery import reuse_noise
from sealmark.plugins.lib.wear import jpeg
from sealmark.registry.store import Store

_PROMPT = "a red dress on grass"
_FORGED_PROMPT = "a yellow sneaker on water"


@click.command()
@click.option(
    "-o",
    "folder",
    type=PATH,
    default=".",
    metavar="DIR",
    help="Where to write the picture.  [default: here]",
)
@click.pass_obj
def demo(catalog: Catalog, folder: Path) -> None:
    """Seal an image with the miniature, compress it, forge it, and verify each.

    It uses a throwaway key, and leaves your own home alone.
    """
    prepare_folder(folder)
    with tempfile.TemporaryDirectory() as path, terminal() as out:
        out.say("Using the bundled miniature model and a throwaway key.")
        with out.progress("Generating and verifying", 4) as advance:
            store, builder = Store(path, catalog), StackBuilder(catalog)
            store.create(builder.assemble(compose(builder, "mini")))
            home = store.open()
            generator = home.keys.load_active().stack.generator
            sealed = home.generate(_PROMPT, seed=1).image
            makers: dict[str, Callable[[], Image]] = {
                f'Sealed: "{_PROMPT}"': lambda: sealed,
                "The same, as a JPEG of quality 50": lambda: jpeg(sealed, 50),
                "Made without the mark": lambda: (
                    home.generate(_PROMPT, seed=2, watermark=False).image
                ),
                "The seal's noise, stolen and reused": lambda: reuse_noise(
                    generator, [sealed], [_FORGED_PROMPT]
                )[0],
            }
            panels = []
            for title, make in makers.items():
                image = make()
                panels.append(Panel(title, image, home.verify(image)))
                show_result(out, panels[-1].decision, title)
                advance()
        out.say(f"Saved {write_new(folder, 'sealmark-demo', '.png', saved(poster(panels), 'PNG'))}")
