# skycounts background, as a survey: which background model describes the blank sky?
# Paths start from this file's folder. Replace the paths. A run that is interrupted resumes.
data:
  events: weekly/lat_photon_weekly_w*.fits   # or the store of `skycounts lat store`
  spacecraft: lat_spacecraft_merged.fits
  caldb: caldb                 # the response files; default: $CALDB
selection:
  energy: [1 GeV, 100 GeV]
  event_class: SOURCE
catalog: gll_psc_v35.fit
blank_sky:                     # sets to draw, each with no extended source in the field
  A: 100                       # 1 deg from sources, |b| >= 15 deg
  B: 100                       # 3 deg from sources, |b| >= 30 deg
  # poles: {count: 50, min_source_distance: 2 deg, min_latitude: 60 deg}
# targets: targets.csv         # a table, with name, ra, dec and optionally set
models: [E1, E2, recommended]  # FT needs the two keys below
# diffuse: {galactic: gll_iem_v07.fits, isotropic: iso_P8R3_SOURCE_V3_v1.txt}
# extended_sources: Extended_14years
outlier_delta_bic: 25          # a target gets its own page if two models differ by more
seed: 0
