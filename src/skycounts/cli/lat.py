"""`skycounts lat`: from raw LAT files to exposure and PSF."""

import typer

app = typer.Typer(no_args_is_help=True, help="Prepare and fit Fermi-LAT data.")
