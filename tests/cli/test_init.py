import pytest
from small_sky import GRID, write_small_sky

from skycounts import sky
from skycounts.commands.init import kinds


def test_init_never_replaces_a_file_unasked(cli, tmp_path):
    assert cli("init", "fit").exit_code == 0
    (tmp_path / "fit.yaml").write_text("mine")
    assert "--overwrite" in cli("init", "fit").stderr
    assert (tmp_path / "fit.yaml").read_text() == "mine"
    assert "Did you mean 'fit'?" in cli("init", "fitt").stderr


@pytest.mark.parametrize(
    "kind", [k for k in kinds() if k.split("-")[0] in ("fit", "background", "limits")]
)
def test_starters_lack_only_the_users_files(cli, kind):
    cli("init", kind)
    problems = cli.error(kind.split("-")[0], f"{kind}.yaml").strip().splitlines()
    assert all("no such f" in line or "no file matches" in line for line in problems), problems


@pytest.mark.slow
def test_starters_run_once_their_files_exist(cli, tmp_path):
    write_small_sky(tmp_path)
    for name in "counts", "exposure", "diffuse":
        values = sky.read_healpix(
            tmp_path / f"{name}.npy", frame="galactic", ordering="ring"
        ).values
        sky.write_healpix(tmp_path / f"{name}.fits", GRID, {"MAP": values})
    for kind in "fit", "calibrate", "simulate":
        cli("init", kind)
    starter = tmp_path / "calibrate.yaml"
    starter.write_text(starter.read_text().replace("mocks: 1000", "mocks: 20"))
    assert list(cli.result("calibrate", starter)["truths"]) == ["smooth", "sources"]
    assert cli.result("simulate", "simulate.yaml", "--overwrite")["n_maps"] == 100
