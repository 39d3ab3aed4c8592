# skycounts pairs: the sum of S^2 of each population, from pairs of photons.
# Any configuration of `fit` runs as it stands. This one uses single photons, which see the most.
data:
  photons:
    events: photons/*.fits
    spacecraft: spacecraft.fits      # or livetime: ltcube.fits
    # caldb: data:caldb              # default: $CALDB
    selection: {energy: [1 GeV, 100 GeV], event_class: ULTRACLEANVETO}
  nside: 128                         # of templates and masks; photons keep their own positions
region:
  radius: 20 deg                     # from the Galactic centre, unless `center` is given
  min_abs_latitude: 2 deg
  exclude: [known-sources.fits]      # or name a `catalog`, and set mask_sources: {radius: 0.5 deg}
components:                          # pairs use only their maps; the numbers are for `fit`
  diffuse:
    diffuse: {file: gll_iem_v07.fits}
    norm: {uniform: [0, 2]}
  bulge:
    population: bulge.fits           # where the sources are, or `uniform`
    amplitude: {log_uniform: [1e-2, 1e5]}
    breaks: [{uniform: [0.05, 200]}]
    slopes: [{uniform: [2.05, 5]}, {uniform: [-3, 1.95]}]
spectrum: {index: 1.58, cutoff: 4 GeV}   # of the sources: here, millisecond pulsars
seed: 0
