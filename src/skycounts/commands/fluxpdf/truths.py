"""From the settings of a truth to the sky that mocks are drawn from."""

from skycounts.commands.fluxpdf.settings.fit import FitConfig
from skycounts.commands.fluxpdf.settings.mocks import TruthSettings
from skycounts.commands.fluxpdf.sky_models import SkyModels
from skycounts.core.errors import InputError
from skycounts.core.parallel.threads import single_threaded_blas
from skycounts.fluxpdf.likelihoods.joint import JointLikelihood, in_bin
from skycounts.fluxpdf.mocks.simulate import Simulator, Truth
from skycounts.inference.optimize import maximize


def build_truth(settings: TruthSettings, fit: FitConfig) -> tuple[Truth, list[str]]:
    """The truth, and notes on it. A best fit is found without the components that it adds."""
    sky = SkyModels(settings.changes)
    model, values = sky.model(settings.model), {}
    if settings.parameters == "best-fit" and model.parameters:
        if not sky.has_counts:
            raise InputError("`best-fit` needs data.counts. Give them, or give the parameters.")
        fitted = sky.model([name for name in settings.model if name in fit.component_names])
        likelihood = JointLikelihood(fitted, fit.likelihood.build())
        with single_threaded_blas():
            best = maximize(likelihood)
        if not best.converged:
            raise InputError("the best fit did not converge. Give the parameters' values.")
        values = best.values
    if missing := [name for name in model.parameters.names if name not in values]:
        raise InputError(
            f"{', '.join(missing)} must have a value. Give it under `parameters`, or write "
            "`parameters: best-fit`."
        )
    return Simulator(model).at(values), sky.notes


def describe_truth(truth: Truth) -> dict[str, float]:
    """Every parameter's value, the fixed ones too."""
    return {
        in_bin(name, label): float(values[0])
        for label, sky, point in truth.model.at(truth.point)
        for name, values in sky.parameters.columns(point[None]).items()
    }
