"""`skycounts lat`: from raw LAT files to exposure and PSF."""

from importlib import import_module

import typer

from skycounts.cli.common import ConfigFile, Out, Overwrite, Seed, friendly, run_folder, show

app = typer.Typer(no_args_is_help=True, help="Prepare and fit Fermi-LAT data.")

# Each step's module in `commands.lat`, and its help.
_STEPS = {
    "select": ("photon_steps", "Cut photon files, and write events.fits (gtselect, gtmktime)."),
    "store": ("photon_steps", "Index photon files as store.fits, for quick access to any field."),
    "bin": ("photon_steps", "Count photons in a WCS or HEALPix cube, counts.fits (gtbin)."),
    "livetime": ("instrument_steps", "Sum spacecraft files into livetime.fits (gtltcube)."),
    "exposure": ("instrument_steps", "Compute exposure.fits (gtexpcube2)."),
    "psf": ("instrument_steps", "Compute psf.fits and dispersion.fits (gtpsf, gtdrm)."),
}


def _add_step(name: str, module: str, summary: str) -> None:
    @app.command(name, help=summary, short_help=summary)
    def step(
        config: ConfigFile, out: Out = None, seed: Seed = None, overwrite: Overwrite = False
    ) -> None:
        with friendly():
            from skycounts.commands.lat.settings.steps import StepConfig

            run = getattr(import_module(f"skycounts.commands.lat.{module}"), f"run_{name}")
            # One configuration can serve every step, so each has its own default folder.
            folder = config.stem if config.stem.endswith(name) else f"{config.stem}-{name}"
            outcome = run(StepConfig.read(config, seed), run_folder(out, folder), overwrite)
        show(outcome)


for _name, (_module, _summary) in _STEPS.items():
    _add_step(_name, _module, _summary)
