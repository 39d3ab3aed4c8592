"""Our model for a case of `reference/nptfit.json`. Nothing in the package imitates NPTFit."""

from functools import cache

import numpy as np
from shared_data import SHARED

from skycounts import sky
from skycounts.fluxpdf import FluxFractions, Observation, Population, SkyModel, Template
from skycounts.inference import LogUniform, Uniform


@cache
def load(dataset, name):
    if name == "uniform":
        return np.ones(196608)
    return np.load(SHARED / "data/inner-galaxy" / dataset / f"{name}.npy")


class CaseMaps:
    """The region and the stepped exposure of a case; with `stepped=False`, the true exposure."""

    def __init__(self, case, stepped=True):
        self.dataset, mask = case["dataset"], case["mask"]
        ring = mask.get("r_min", 0), mask.get("r_max", 180)
        region = sky.Region(radius=ring, min_abs_latitude=mask.get("abs_b_min", 0))
        self.keep = region.mask(sky.HealpixGrid(128))
        if "source_mask" in mask:
            self.keep &= load(self.dataset, mask["source_mask"]) == 0
        self.true_exposure = load(self.dataset, "fermidata_exposure")
        pixels = np.flatnonzero(self.keep)
        groups = np.array_split(pixels[np.argsort(self.true_exposure[pixels])], case["nexp"])
        self.steps = np.ones(len(self.keep))
        for group in groups:
            self.steps[group] = self.true_exposure[group].mean()
        self.mean_of_steps = np.mean([self.steps[group[0]] for group in groups])
        f = np.array(case["psf"]["f"])
        self.observation = Observation(
            load(self.dataset, "fermidata_counts"),
            exposure=self.steps if stepped else self.true_exposure,
            region=self.keep,
            psf=FluxFractions.of(f, f * case["psf"]["df_rho_div_f"]),
        )

    def density(self, template, exposure_power):
        """NPTFit's sources per pixel, for A = 1 and per unit of S at the mean of the steps."""
        relative = self.true_exposure / self.true_exposure.mean()
        stretch = self.steps / self.mean_of_steps
        return load(self.dataset, template) * relative**exposure_power * stretch


def case_model(case, stepped=True, vary=lambda value: value):
    """`vary` turns each of the case's numbers into a value or a prior."""
    maps, components = CaseMaps(case, stepped), {}
    for index, term in enumerate(case["poisson"]):
        scale = maps.true_exposure if term.get("units") == "flux" else 1
        template = load(maps.dataset, term["template"]) * scale
        components[f"smooth{index}"] = Template(template, vary(term["norm"]))
    to_our_counts = maps.observation.mean_exposure / maps.mean_of_steps
    for index, term in enumerate(case["populations"]):
        density = maps.density(term["template"], term["exposure_power"])
        scale = to_our_counts if term["break_units"] == "counts" else 1
        components[f"sources{index}"] = Population(
            density,
            units="flux",
            amplitude=vary(term["A"] * density[maps.keep].sum() / to_our_counts),
            breaks=[vary(value * scale) for value in term["breaks"]],
            break_units=term["break_units"],
            slopes=[vary(value) for value in term["slopes"]],
        )
    return SkyModel(maps.observation, components)


def scan_model(scan):
    """Our model for a scan, and a function from our parameter values to NPTFit's."""
    maps, priors = CaseMaps(scan), scan["uniform_priors"]
    components = {"dif": Template(load(maps.dataset, "template_dif"), 12.85)}
    for name in "iso", "gce", "bub":
        components[name] = Template(load(maps.dataset, f"template_{name}"), Uniform(*priors[name]))
    totals = {}
    for name in "gce_ps", "dsk_ps":
        density = maps.density(f"template_{name[:3]}", -2)
        totals[name] = density[maps.keep].sum()
        components[name] = Population(
            density,
            units="flux",
            amplitude=LogUniform(*totals[name] * 10.0 ** np.array(priors[f"{name}.log10_A"])),
            breaks=[Uniform(*priors[f"{name}.Sb"])],
            slopes=[Uniform(*priors[f"{name}.n1"]), Uniform(*priors[f"{name}.n2"])],
        )

    def to_reference(ours):
        theirs = {name: ours[f"{name}.norm"] for name in ("iso", "gce", "bub")}
        for name, total in totals.items():
            theirs[f"{name}.log10_A"] = np.log10(ours[f"{name}.amplitude"] / total)
            for new, old in ("Sb", "breaks.1"), ("n1", "slopes.1"), ("n2", "slopes.2"):
                theirs[f"{name}.{new}"] = ours[f"{name}.{old}"]
        return theirs

    return SkyModel(maps.observation, components), to_reference
