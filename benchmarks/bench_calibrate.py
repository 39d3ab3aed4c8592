"""Calibration of the Bayes factor, and its agreement with separate calculations."""

import tempfile
from pathlib import Path

import numpy as np
from astropy.io import fits

from benchmarks.measure import Row, command_rows, run_command, shared_data
from skycounts.emission import AnalyticDiffuse
from skycounts.fluxpdf import HistogramLikelihood
from skycounts.fluxpdf.mocks.calibrate import histograms
from skycounts.inference import compute_evidence
from skycounts.papers.flux_pdf.settings import PaperSettings
from skycounts.papers.flux_pdf.setup import MAX_COUNT, PaperSky


def largest_difference(mocks):
    """Over the lowest, the middle and the two highest Bayes factors of every truth."""
    sky, cutoffs, worst = PaperSky(AnalyticDiffuse()), PaperSettings().luminosity_cutoffs, 0
    models = list(sky.models(cutoffs).values())
    for index, cutoff in enumerate([None, *cutoffs]):
        columns, truth = [0, max(index, 1), -1], sky.truth(cutoff)
        logs = mocks["LOG_EVIDENCE"][mocks["TRUTH"] == index][:, columns]
        for row in np.argsort(logs[:, -1] - logs[:, 0])[[0, len(logs) // 2, -2, -1]]:
            histogram = histograms(truth, {"": MAX_COUNT}, 250, (0, index, 2, row // 250))[
                row % 250
            ]
            likelihoods = [HistogramLikelihood(models[i], histogram=histogram) for i in columns]
            exact = [
                compute_evidence(f, f.parameters, error=0.005).log_evidence for f in likelihoods
            ]
            worst = max(worst, *abs(logs[row, 1:] - logs[row, 0] - exact[1:] + exact[0]))
    return worst


def run():
    with tempfile.TemporaryDirectory() as folder:
        config, out = Path(folder, "scan.yaml"), Path(folder, "out")
        config.write_text("paper:\nmocks: 10000\n")
        time, memory = run_command("calibrate", config, "--out", out)
        job = "`calibrate`: 110,000 mocks of the paper's scan"
        yield Row(job, time, limit=300)
        yield Row(f"{job}, peak memory", memory, "MB", 1000)
        difference = largest_difference(fits.getdata(out / "mocks.fits", memmap=False))
        yield Row("Largest error of ln B in 44 of them, tails included", difference, "", 0.05)
    example = shared_data() / "examples/calibrate.yaml"
    yield from command_rows("`calibrate calibrate.yaml`", "calibrate", example, limit=60, repeats=1)
