"""The `fgbg` command: argument parsing and printing only."""

import atexit
import gc
import os
import signal
import sys
from importlib import import_module
from typing import Any

import click

from fgbg_dask.errors import FgbgError

# Each is `command` in the module of its name, imported only when it is used.
COMMANDS = {
    "run": "Find what moves in footage, and store the masks.",
    "ingest": "Decode footage into a store of frames, for repeated runs.",
    "batch": "Bring an archive of many cameras up to date, a store a day.",
    "info": "Show a store's coverage, gaps and damage.",
    "events": "List the times at which something moved.",
    "objects": "List a box for each object in each frame.",
    "clips": "Cut a playable file for each event.",
    "overlay": "Draw the masks on the video.",
    "thumbnails": "Save a picture of each event.",
    "masks": "Save the masks as PNG files.",
    "preview": "Save a frame with a grid and regions drawn on it.",
    "report": "Write one HTML page about a store or a batch.",
    "evaluate": "Score masks against ground truth.",
    "demo": "Make a small video, run it, and picture the result.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return import_module(f"{__name__}.{name}").command if name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (FgbgError, OSError) as error:
            from fgbg_dask.urls import public

            click.echo(f"error: {public(error)}", err=True)
            ctx.exit(getattr(error, "exit_status", 1))
        except KeyboardInterrupt:
            click.echo("\nStopped. The same command carries on from here.", err=True)
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fgbg-dask")
def fgbg() -> None:
    """Motion detection for archives of fixed-camera video.

    Exit status: 0 all footage analysed, 1 failed, 2 wrong usage, 3 finished but some footage could
    not be analysed.
    """


def main() -> None:
    """The entry point. A service manager's request to stop is taken as Ctrl-C."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # We do no linear algebra, and OpenBLAS would spin up a thread for each core on import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Collecting garbage among the libraries' objects, as they load and at exit, takes a while.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    fgbg(prog_name="fgbg")
