"""`skycounts lat model` and `skycounts lat fit`."""

import typer

app = typer.Typer()
