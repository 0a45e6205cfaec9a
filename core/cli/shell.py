"""The `sealmark` command: finds subcommands in the catalog, and turns errors into sentences."""

import gc
import os
import sys

import click

from sealmark.core.catalog import Registration
from sealmark.core.discovery import load_plugins
from sealmark.core.errors import SealmarkError, first_line

EXIT_CHECK_FAILED = 1
EXIT_ERROR = 2
_EXIT_INTERRUPTED = 130
_OBJECTS_BEFORE_COLLECTING = 200_000


def _commands(ctx: click.Context) -> dict[str, Registration]:
    catalog = ctx.obj = ctx.obj or load_plugins()
    return catalog.registrations["command"]


class _Shell(click.Group):
    """Its context's object is the plugin catalog, which subcommands inherit."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_commands(ctx))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        registration = _commands(ctx).get(cmd_name)
        command = registration.load() if registration else None
        return command if isinstance(command, click.Command) else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        # From the summaries, so that listing the commands imports none of them.
        registrations = sorted(_commands(ctx).items())
        with formatter.section("Commands"):
            formatter.write_dl(
                [(name, registration.summary) for name, registration in registrations]
            )


@click.group(cls=_Shell, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sealmark")
def shell() -> None:
    """Watermark generated images, and verify them without a database.

    Keys and profiles are kept in SEALMARK_HOME, by default your user data folder.
    """


def main(arguments: list[str] | None = None) -> int:
    """Any failure exits with 2, since 1 would read as a verdict."""
    try:
        return int(shell.main(arguments, "sealmark", standalone_mode=False) or 0)
    except click.Abort:
        return _EXIT_INTERRUPTED
    except click.ClickException as error:
        error.show()
    except SystemExit:  # click exits with 1 when the reader of our output goes away
        pass
    except Exception as error:
        if os.environ.get("SEALMARK_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        message = str(error)
        if not isinstance(error, SealmarkError):
            message = (
                f"unexpected {type(error).__name__} ({first_line(error)}); "
                "set SEALMARK_DEBUG=1 for the traceback"
            )
        from sealmark.core.cli.terminal import printable

        click.echo(f"Error: {printable(message)}", err=True)
    return EXIT_ERROR


def run() -> int:
    """The installed command. Imports make many objects and no garbage, and looking for some among
    them, on the way and again at exit, would take a fifth of a short command's time.
    """
    gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)
    try:
        return main()
    finally:
        gc.freeze()
