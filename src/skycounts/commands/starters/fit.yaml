# skycounts fit: is this excess smooth, or point sources?
# Paths start from this file's folder. Maps are HEALPix, as FITS or .npy, all on one grid.
data:
  counts: counts.fits
  exposure: exposure.fits      # cm2 s: a map, or one value such as 4e10 cm2 s
  # frame: galactic            # these two are for files that do not say, such as .npy
  # ordering: ring
  # energy: [2 GeV, 20 GeV]    # the band of the maps, for a catalogue
psf:
  gaussian: {sigma: 0.18 deg}  # or king: {sigma: ..., gamma: ...}, table: psf.txt, or just `psf: none`
# catalog: data:4fgl/gll_psc_v35.fit   # for mask_sources, and for `template: catalog`
region:
  radius: [5 deg, 10 deg]      # from the Galactic centre, unless `center` is given
  min_abs_latitude: 2.5 deg
  exclude: []                  # masks: a pixel is left out where one is not 0
  # mask_sources: true         # leave out the catalogue's sources, to 95% of the PSF
likelihood:
  kind: pixels                 # or `histogram`, which ignores where each pixel is
  plain: false                 # true is the method as published, with rigid templates
components:                    # a number is fixed; a prior is free
  diffuse:
    template: diffuse.fits     # expected counts, with exposure and PSF in it
    norm: {uniform: [0, 2]}
  halo:
    dark_matter:               # or `template: halo.fits`
      halo: {profile: nfw, slope: 1.26}
      mass: 35 GeV
      sigma_v: 1.7e-26 cm3 / s
      photons: 1.7             # from each annihilation, in the maps' energy range
    norm: {log_uniform: [1e-4, 1e3]}
  pulsars:
    population: uniform        # or a map of where they are
    amplitude: {log_uniform: [1e-4, 1e3]}   # dN/dS at the highest break, for the whole region
    breaks: [{uniform: [2, 100]}]           # in counts, from high to low
    slopes: [{uniform: [2.05, 10]}, {uniform: [0.05, 1.85]}]   # from bright to faint
models:                        # Bayes factors are against the first
  dark-matter: [diffuse, halo]
  point-sources: [diffuse, pulsars]
# checks:                      # each fits again, against a mismodelled background
#   inject: {component: halo, norms: [1]}
#   hemispheres: [halo, pulsars]
#   diffuse_models:
#     other: {components: {diffuse: {template: other-diffuse.fits}}}
seed: 0
