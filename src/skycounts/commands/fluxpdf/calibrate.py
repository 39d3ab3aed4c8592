"""`skycounts calibrate`: how often would each kind of sky give a Bayes factor like the real one?"""

from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table, vstack

from skycounts.commands.fluxpdf.fit import compare_as_configured
from skycounts.commands.fluxpdf.settings.fit import FitConfig
from skycounts.commands.fluxpdf.settings.mocks import CalibrateConfig
from skycounts.commands.fluxpdf.sky_models import SkyModels
from skycounts.commands.fluxpdf.truths import build_truth, describe_truth
from skycounts.commands.run import Outcome, Run, start_run
from skycounts.core.errors import about
from skycounts.core.parallel.jobs import Workers, workers
from skycounts.fluxpdf.mocks.calibrate import calibrate
from skycounts.fluxpdf.mocks.calibration import Calibration
from skycounts.papers.flux_pdf.command import paper_sky
from skycounts.papers.flux_pdf.settings import PaperSettings
from skycounts.report.fluxpdf.calibrate import calibration_report, scan_section


def run_calibrate(
    config: CalibrateConfig,
    out: Path,
    overwrite: bool = False,
    scheduler: str | None = None,
) -> Outcome:
    with (
        start_run("calibrate", config, out, overwrite) as run,
        workers(scheduler, run.checkpoints()) as pool,
    ):
        if config.fit:
            return _calibrate_fit(run, config, config.fit, pool)
        return _calibrate_paper(run, config, config.paper or PaperSettings(), pool)


def _calibrate_fit(run: Run, config: CalibrateConfig, fit: FitConfig, pool: Workers) -> Outcome:
    sky, truths = SkyModels(fit), {}
    models, notes = sky.models(fit.model_lists), sky.notes
    for name, settings in config.truths.items():
        with about(f"truths.{name}"):
            truths[name], own_notes = build_truth(settings, fit)
            notes += own_notes
    observed = {}
    if sky.has_counts and len(models) > 1:
        comparison = compare_as_configured(fit, models, run.checkpoints() / "observed")
        observed = {name: comparison.log_bayes_factor(name)[0] for name in list(models)[1:]}
        notes += [note for note in comparison.notes if "CONVERGED" in note]
    kind, limit = fit.likelihood.kind, fit.likelihood.max_count
    calibration = calibrate(
        truths,
        models,
        config.mocks,
        kind,
        max_count=limit,
        effort=fit.sampler.effort,
        max_calls=fit.sampler.max_calls,
        seed=config.seed,
        workers=pool,
    )
    result = _store(run, calibration, config.false_positive_rate)
    for name, truth in truths.items():
        result["truths"][name]["parameters"] = describe_truth(truth)
    result["observed"] = {
        name: {"log_bayes_factor": value, "p_value": calibration.p_value(value, name)._asdict()}
        for name, value in observed.items()
    }
    notes = list(dict.fromkeys(notes))
    return run.finish(
        result, calibration_report(calibration, config.false_positive_rate, observed, notes)
    )


def _calibrate_paper(
    run: Run, config: CalibrateConfig, paper: PaperSettings, pool: Workers
) -> Outcome:
    sky, notes = paper_sky(paper)
    calibration = sky.calibrate(paper.luminosity_cutoffs, config.mocks, config.seed, pool)
    rate = config.false_positive_rate
    scan = scan_section(calibration, paper.luminosity_cutoffs, rate)
    report = calibration_report(calibration, rate, {}, notes, [scan])
    return run.finish(_store(run, calibration, rate), report)


def _store(run: Run, calibration: Calibration, rate: float) -> dict[str, Any]:
    """Write `mocks.fits`, in which truths and models are numbered as `result.json` lists them."""
    models = list(
        dict.fromkeys(m for each in calibration.truths.values() for m in each.log_evidence)
    )
    parts = []
    for number, mocks in enumerate(calibration.truths.values()):
        missing = np.full(len(mocks.converged), np.nan)
        logs = np.transpose([mocks.log_evidence.get(model, missing) for model in models])
        parts.append(
            Table(
                {
                    "TRUTH": np.full(len(logs), number, np.int16),
                    "LOG_EVIDENCE": logs,
                    "CONVERGED": mocks.converged,
                }
            )
        )
    run.write_table("mocks.fits", vstack(parts))
    return {"model_names": models, **calibration.to_dict(rate)}
