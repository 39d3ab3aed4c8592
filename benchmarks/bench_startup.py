"""Start-up, and the demo before and after its kernels are compiled."""

import tempfile

from benchmarks.measure import Row, command_rows, run_command


def run():
    yield from command_rows("`--help`", "--help", limit=0.3, repeats=5)
    with tempfile.TemporaryDirectory() as cache:
        empty = {"NUMBA_CACHE_DIR": cache, "MPLCONFIGDIR": cache}
        yield Row("`demo`, first run", run_command("demo", **empty)[0], limit=90)
        yield Row("`demo`, later runs", run_command("demo", **empty)[0], limit=15)
