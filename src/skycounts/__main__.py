"""`python -m skycounts`."""

from skycounts.cli.app import app

app(prog_name="skycounts")
