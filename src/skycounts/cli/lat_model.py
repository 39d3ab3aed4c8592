"""`skycounts lat model` and `skycounts lat fit`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from skycounts.cli.common import ConfigFile, Out, Overwrite, Seed, friendly, run_folder, show

app = typer.Typer()
_Job = Literal["model", "fit", "only free"]

ModelXml = Annotated[
    Path | None,
    typer.Option("--model", metavar="XML", help="Model XML, in place of catalogue and sources."),
]
OnlyFree = Annotated[
    bool,
    typer.Option("--only-free", help="Fit just the parameters marked free, as gtlike does."),
]


def _run(
    path: Path, model: Path | None, out: Path | None, seed: int | None, overwrite: bool, job: _Job
) -> None:
    with friendly():
        from skycounts.commands.lat.settings.template_fit import ONLY_FREE, TemplateFitConfig
        from skycounts.commands.lat.template_fit import run_template_fit

        config, folder = TemplateFitConfig.read(path, seed, model), run_folder(out, path.stem)
        if job == "only free":
            config = config.model_copy(update={"fit": ONLY_FREE})
        outcome = run_template_fit(config, folder, overwrite, fitted=job != "model")
    show(outcome)


@app.command()
def model(
    config: ConfigFile,
    model: ModelXml = None,
    out: Out = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Fold a sky model into counts, and compare it with the photons."""
    _run(config, model, out, seed, overwrite, "model")


@app.command()
def fit(
    config: ConfigFile,
    model: ModelXml = None,
    only_free: OnlyFree = False,
    out: Out = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit the template model to a field. CONFIG may be a fermipy configuration."""
    _run(config, model, out, seed, overwrite, "only free" if only_free else "fit")
