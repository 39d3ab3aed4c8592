"""`skycounts paper`: the figures and tables of the two papers."""

from pathlib import Path
from typing import Annotated

import typer

from skycounts.cli.common import Out, Overwrite, Seed, Threads, friendly, run_folder, show
from skycounts.core.errors import InputError

app = typer.Typer(no_args_is_help=True, help="Recompute the figures and tables of the papers.")


@app.command("flux-pdf")
def flux_pdf(
    diffuse: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="A part of the diffuse background: a HEALPix map (.npy: Galactic, RING), a map "
            "cube or GALPROP output. Repeat it for several. Default: an analytic stand-in.",
        ),
    ] = None,
    weight: Annotated[
        list[float] | None, typer.Option(metavar="W", help="One for each --diffuse.")
    ] = None,
    diffuse_exposure: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The exposure that is in those maps.")
    ] = None,
    background_level: Annotated[
        float, typer.Option(metavar="COUNTS", help="Its mean in the region's pixels.")
    ] = 6.6,
    out: Out = None,
    seed: Seed = None,
    workers: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Figures 1 to 8 of the flux-PDF paper, and its numbers beside ours."""
    with friendly(workers):
        from skycounts.workflows.config.paper import PaperConfig
        from skycounts.workflows.paper_flux_pdf import run_paper_flux_pdf

        files = diffuse or []
        if weight and len(weight) != len(files):
            raise InputError("give one --weight for each --diffuse, or none.")
        parts = zip(files, weight or [1] * len(files), strict=True)
        settings = PaperConfig.parse(
            {
                "diffuse": [{"file": file, "weight": factor} for file, factor in parts],
                "diffuse_exposure": diffuse_exposure,
                "background_level": background_level,
                "seed": seed or 0,
            }
        )
        outcome = run_paper_flux_pdf(settings, run_folder(out, "paper-flux-pdf"), overwrite)
    show(outcome)
