"""Mock skies and calibration take counts and parameter values only."""

CASES = {}
UNITLESS = [
    "fluxpdf.Calibration",
    "fluxpdf.Calibration.error_rates",
    "fluxpdf.Calibration.false_negative_rate",
    "fluxpdf.Calibration.false_positive_rate",
    "fluxpdf.Calibration.log_bayes_factors",
    "fluxpdf.Calibration.p_value",
    "fluxpdf.Calibration.threshold",
    "fluxpdf.Calibration.to_dict",
    "fluxpdf.HistogramLikelihood.log_expected",
    "fluxpdf.Simulator",
    "fluxpdf.Simulator.at",
    "fluxpdf.calibrate",
    "fluxpdf.simulate_counts",
]
