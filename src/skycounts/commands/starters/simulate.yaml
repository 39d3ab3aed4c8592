# skycounts simulate: mock maps, with their true sources. This one runs as it is.
fit:                           # a fit's settings, or the path of its configuration
  data: {nside: 128, exposure: 4e10 cm2 s}
  psf: {gaussian: {sigma: 0.18 deg}}
  region: {radius: [5 deg, 10 deg], min_abs_latitude: 2.5 deg}
  components:
    background:
      diffuse: analytic        # a stand-in; or {file: gll_iem_v07.fits, energy: [2 GeV, 12 GeV]}
    pulsars:
      galactic_sources:
        density: {sphere: {slope: 2.5, radius: 10 kpc}}   # or {disk: {}}
        luminosity:            # photons / s; or log_normal: {median: 1e35, sigma: 0.6}
          power_law: {index: 1.4, minimum: 2e33, maximum: 5e36}
      total_counts: {uniform: [0, 2000]}   # in the region
model: [background, pulsars]   # or the name of one of the fit's models
parameters:                    # a value for each free parameter, or `best-fit`
  pulsars: {total_counts: 650}
maps: 100
seed: 0
