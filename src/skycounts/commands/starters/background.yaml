# skycounts background: which background model describes this patch of sky?
# Paths start from this file's folder. Replace the two paths and the target; the rest are defaults.
data:
  events: photons/*_PH*.fits   # FT1 files: a path, a glob or a list file, or a list of those
  # cube: counts.fits                # in place of events, for all models but FT
  # spacecraft: photons/*_SC*.fits   # keeps only the good times, and gives the exposure
  # caldb: caldb                     # the response files; default: $CALDB
selection:
  energy: [1 GeV, 100 GeV]     # must lie within the files' own cuts
  max_zenith: 90 deg
# energy_bins: 16              # logarithmic; a cube's default is its own bins
catalog: gll_psc_v35.fit       # 4FGL, whose sources are masked; `none` masks nothing
targets:                       # or the path of a table with the columns name, ra and dec
  - {name: Draco, ra: 260.05 deg, dec: 57.92 deg}   # or glon and glat
sampling:
  aperture_radius: 0.5 deg
  field_radius: 10 deg         # the photons must cover all of the field
  source_mask_radius: 0.8 deg
  # max_source_light: 0.05     # widen each mask to follow its source's brightness and the PSF
  draws: 1000000
models:                        # or just [E1, E2, recommended]
  E1: {}                       # independent bins; {floor: 1e-8} sets a least probability
  E2: {}                       # a Gaussian with the bins' covariance
  recommended: {}              # a mixture of Poissons about a local estimate
  # KDE: {}                    # a kernel density estimate
  # gamma: {}                  # Poisson bins with one shared gamma factor
  # FT: {}                     # the Fermi template model; needs an exposure and the keys below
# diffuse: {galactic: gll_iem_v07.fits, isotropic: iso_P8R3_SOURCE_V3_v1.txt}
# extended_sources: Extended_14years
# fair_score: {apertures: 400} # also score the models on apertures that they have not seen
seed: 0
