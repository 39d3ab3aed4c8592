"""The `skycounts` command. Workflows are imported when called, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated

import typer

from skycounts import __version__
from skycounts.cli import lat, lat_model
from skycounts.cli.common import ConfigFile, Out, Overwrite, Seed, friendly, run_folder, show
from skycounts.workflows.init import kinds, write_starter

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
lat.app.add_typer(lat_model.app)
app.add_typer(lat.app, name="lat")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"skycounts {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Photon-count statistics for gamma-ray searches for dark matter."""


@app.command()
def init(
    kind: Annotated[str, typer.Argument(metavar="KIND", help=f"One of: {', '.join(kinds())}.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: KIND.yaml.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a commented starter configuration."""
    path = out or Path(f"{kind}.yaml")
    with friendly():
        write_starter(kind, path, overwrite)
    typer.echo(f"Wrote {path}. Put in your own files, then run it.")


@app.command()
def background(
    config: ConfigFile, out: Out = None, seed: Seed = None, overwrite: Overwrite = False
) -> None:
    """Which background model describes this patch of sky?"""
    with friendly():
        from skycounts.workflows.background import run_background
        from skycounts.workflows.config.background import BackgroundConfig

        settings = BackgroundConfig.read(config, seed)
        outcome = run_background(settings, run_folder(out, config.stem), overwrite)
    show(outcome)
