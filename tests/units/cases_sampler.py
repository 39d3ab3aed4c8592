"""Inference, and the flux PDF's models and likelihoods: all work in counts and plain numbers."""

CASES = {}

_PRIOR = "cdf density log_density quantile scaled"
_LIKELIHOOD = "__call__ evaluate prior_transform value_and_gradient"
_TRANSFORMS = "from_normal from_unit_cube to_unit_cube"
_METHODS = {
    "fluxpdf.FluxFractions": "moment of",
    "fluxpdf.FluxPDF": "__call__ evaluate",
    "fluxpdf.Histogram": "of_bin",
    "fluxpdf.HistogramLikelihood": f"{_LIKELIHOOD} expected_histogram maps",
    "fluxpdf.JointLikelihood": _LIKELIHOOD,
    "fluxpdf.JointModel": "at columns coordinates of with_counts",
    "fluxpdf.ModelComparison": "log_bayes_factor",
    "fluxpdf.ModelFit": "components maps",
    "fluxpdf.PixelLikelihood": f"{_LIKELIHOOD} expected_histogram maps per_pixel by_pixel",
    "fluxpdf.Pixels": "of_bin",
    "fluxpdf.SkyModel": "counts_map emission mean_maps scales with_counts with_exposure",
    "inference.Gaussian": f"{_PRIOR} within",
    "inference.LogUniform": _PRIOR,
    "inference.Parameters": f"{_TRANSFORMS} columns index log_prior point rows",
    "inference.Posterior": "draws quantile",
    "inference.Profile": "__call__ crossing fit_at interval upper_limit",
    "inference.Uniform": _PRIOR,
}
UNITLESS = {
    *_METHODS,
    *(f"{name}.{method}" for name, methods in _METHODS.items() for method in methods.split()),
    *(f"inference.Prior.{method}" for method in _PRIOR.split()),
    "fluxpdf.Population",
    "fluxpdf.SplitTemplate",
    "fluxpdf.Template",
    "fluxpdf.compare_models",
    "fluxpdf.flux_fractions",
    "fluxpdf.log_flux_pdf",
    "fluxpdf.source_rates",
    "inference.BestFit",
    "inference.Evidence",
    "inference.compute_evidence",
    "inference.jeffreys_strength",
    "inference.maximize",
    "inference.profile",
}
