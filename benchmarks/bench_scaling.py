"""Each command on a usual input and on about ten times as much. The caches start empty."""

import json
import tempfile
from pathlib import Path

from benchmarks.measure import Row, run_command, shared_data
from skycounts.commands.settings.base import read_yaml


def run():
    shared = shared_data()
    with tempfile.TemporaryDirectory() as folder:
        path, cache = Path(folder, "config.yaml"), Path(folder, "cache")
        environment = {"NUMBA_CACHE_DIR": str(cache), "MPLCONFIGDIR": str(cache)}

        def example(name):
            content = json.dumps(read_yaml(shared / "examples" / name))
            return json.loads(content.replace("../", f"{shared}/"))

        def rows(job, command, usual, more):
            times = []
            for config in usual, usual, usual | more:
                path.write_text(json.dumps(config))
                times.append(run_command(command, path, **environment)[0])
            yield Row(f"`{command}`, first run", times[0])
            yield Row(f"`{command}`, later runs", times[1])
            yield Row(f"`{command}`, ten times the {job}", times[2], limit=round(10 * times[1]))

        fit = example("histogram.yaml")
        wider = {"region": fit["region"] | {"radius": ["5 deg", "27 deg"]}}
        yield from rows("pixels", "fit", fit, wider)
        mocks = {key: fit[key] for key in fit if key != "seed"} | {"maps": 200}
        yield from rows("maps", "simulate", mocks, {"maps": 2000})
        field = example("empirical.yaml")
        draws = {"sampling": field.get("sampling", {}) | {"draws": 10_000_000}}
        yield from rows("draws", "background", field, draws)
        limits = example("limits.yaml") | {"method": "calibrated", "mocks": 10_000}
        yield from rows("mocks", "limits", limits, {"mocks": 100_000})
