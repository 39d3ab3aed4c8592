import hashlib
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from astropy.io import fits
from small_sky import write_small_sky

from skycounts import data_path
from skycounts.commands.fluxpdf.settings.fit import FitConfig
from skycounts.core.data import datasets
from skycounts.core.data.datasets import DataSet, Pin


class Server(BaseHTTPRequestHandler):
    def do_GET(self):
        name, site = self.path.lstrip("/"), self.server
        site.requests[name] += 1
        if name not in site.files:
            return self.send_error(404)
        content = site.files[name]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(
            content[: len(content) // 2] if site.requests[name] <= site.cuts else content
        )

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A loopback server, which is the home of the only data sets there are."""
    (tmp_path / "source").mkdir()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Server)
    server.config, server.requests, server.cuts = write_small_sky(tmp_path / "source"), Counter(), 0
    server.files = {
        f"maps/{file.name}": file.read_bytes() for file in (tmp_path / "source").iterdir()
    }
    pins = {
        name: Pin(hashlib.sha256(data).hexdigest(), len(data))
        for name, data in server.files.items()
    }
    common = "a test", f"http://127.0.0.1:{server.server_port}/", "CC0", "nobody"
    sets = {
        "sky": DataSet("sky", *common, pins, "OWN_SKY"),
        "weekly": DataSet("weekly", *common, {}, pattern=r"w([0-9]+)_v[0-9]\.fits"),
    }
    monkeypatch.setattr(datasets, "data_sets", lambda: sets)
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    monkeypatch.setenv("SKYCOUNTS_DATA", str(tmp_path / "store"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def stored(tmp_path):
    return sorted(file.name for file in (tmp_path / "store").rglob("*") if file.is_file())


def test_fetch_shows_the_terms_and_mends_a_damaged_copy(cli, site, tmp_path):
    assert "0 of 4 files here" in cli("data", "list").output
    assert "Licence: CC0. Credit: nobody." in cli("data", "fetch", "sky").output
    assert "4 of 4 files here" in cli("data", "list", "sky").output
    damaged = tmp_path / "store/sky/maps/halo.npy"
    damaged.write_bytes(bytes(len(site.files["maps/halo.npy"])))
    assert cli("data", "fetch", "sky").exit_code == 0
    assert damaged.read_bytes() == site.files["maps/halo.npy"]
    assert site.requests == {**dict.fromkeys(site.files, 1), "maps/halo.npy": 2}


def test_a_configuration_fetches_just_what_it_names(cli, site, tmp_path):
    config = {
        **site.config,
        "data": {"counts": "data:sky/maps/counts.npy", "frame": "galactic", "ordering": "ring"},
        "components": {"diffuse": {"template": "data:sky/maps/diffuse.npy"}},
        "models": {},
    }
    FitConfig.parse(config)
    assert not site.requests  # reading it downloads nothing
    first = cli.result("fit", config)
    assert cli.result("fit", config, "--overwrite") == first
    assert site.requests == {"maps/counts.npy": 1, "maps/diffuse.npy": 1}
    (tmp_path / "store/sky/maps/counts.npy").write_bytes(bytes(len(site.files["maps/counts.npy"])))
    assert "is damaged" in cli("fit", "config.yaml", "--out", "other").stderr


def test_the_users_own_folder_comes_first(site, tmp_path, monkeypatch):
    (tmp_path / "source").rename(tmp_path / "maps")
    monkeypatch.setenv("OWN_SKY", str(tmp_path))
    assert data_path("sky/maps/halo.npy") == tmp_path / "maps/halo.npy"
    assert not site.requests


def test_a_cut_connection_is_tried_again_and_never_kept(cli, site, tmp_path):
    site.cuts = 6
    assert "was cut" in cli("data", "fetch", "sky/maps/halo.npy").stderr
    assert stored(tmp_path) == []
    assert cli("data", "fetch", "sky/maps/halo.npy").exit_code == 0
    assert (tmp_path / "store/sky/maps/halo.npy").read_bytes() == site.files["maps/halo.npy"]


def test_a_wrong_checksum_is_refused(cli, site, tmp_path):
    site.files["maps/halo.npy"] = site.files["maps/counts.npy"]
    run = cli("data", "fetch", "sky/maps/halo.npy")
    assert (run.exit_code, stored(tmp_path)) == (1, [])
    assert "wrong checksum" in run.stderr


def test_weekly_files_are_found_in_the_listing(cli, site, tmp_path):
    fits.PrimaryHDU().writeto(tmp_path / "whole.fits")
    names = "w009_v1.fits", "w010_v1.fits", "w010_v2.fits", "w012_v1.fits", "w013_v1.fits"
    site.files = dict.fromkeys(names, (tmp_path / "whole.fits").read_bytes())
    site.files |= {
        "": "".join(f'<a href="../{name}">' for name in names).encode(),
        "w013_v1.fits": b"<html>",
    }
    assert "--weeks" in cli("data", "fetch", "weekly").stderr
    assert cli("data", "fetch", "weekly", "--weeks", "10-12").exit_code == 0
    assert "not a FITS file" in cli("data", "fetch", "weekly", "--weeks", "13").stderr
    assert stored(tmp_path) == ["w010_v2.fits", "w012_v1.fits"]

    week, whole = tmp_path / "store/weekly/w012_v1.fits", site.files["w012_v1.fits"]
    unchanged = (tmp_path / "store/weekly/w010_v2.fits").stat().st_ino
    site.files["w012_v1.fits"] = b"<html>"
    assert cli("data", "fetch", "weekly", "--weeks", "12").exit_code == 1
    assert week.read_bytes() == whole
    fits.PrimaryHDU([1.0]).writeto(tmp_path / "grown.fits")
    site.files["w012_v1.fits"] = (tmp_path / "grown.fits").read_bytes()
    assert cli("data", "fetch", "weekly", "--weeks", "10-12").exit_code == 0
    assert week.read_bytes() == site.files["w012_v1.fits"]
    assert (tmp_path / "store/weekly/w010_v2.fits").stat().st_ino == unchanged


def test_downloads_can_be_shared_like_any_file(site, tmp_path):
    (tmp_path / "ordinary").touch()
    assert data_path("sky/maps/halo.npy").stat().st_mode == (tmp_path / "ordinary").stat().st_mode


def test_a_variable_that_names_other_data_is_passed_over(site, tmp_path, monkeypatch):
    (tmp_path / "chandra/maps").mkdir(parents=True)
    monkeypatch.setenv("OWN_SKY", str(tmp_path / "chandra"))
    assert data_path("sky") == tmp_path / "store/sky"
    monkeypatch.setenv("OWN_SKY", str(tmp_path / "source"))
    assert data_path("sky") == tmp_path / "source"


@pytest.mark.parametrize(
    ("name", "message"),
    [("skye", "Did you mean 'sky'"), ("sky/../x", "not inside"), ("sky/mops", "unknown file")],
)
def test_names_cannot_leave_a_set(cli, site, name, message):
    assert message in cli("data", "fetch", name).stderr
    assert not site.requests
