# skycounts lat fit: the Fermi template model of one field. `skycounts lat model` reads it too.
# Paths start from this file's folder. Replace the paths and the centre; the rest are defaults.
data:
  events: photons/*_PH*.fits
  spacecraft: photons/*_SC*.fits   # or livetime: ltcube.fits
  caldb: caldb                     # the response files; default: $CALDB
selection:
  energy: [1 GeV, 100 GeV]
  max_zenith: 90 deg
energy_bins: 16
center: {ra: 260.05 deg, dec: 57.92 deg}   # or glon and glat; or, in its place, target: Mkn 421
width: 20 deg
pixel_size: 0.05 deg
frame: icrs                        # or galactic
energy_dispersion: true
diffuse:
  galactic: gll_iem_v07.fits
  isotropic: iso_P8R3_SOURCE_V3_v1.txt
catalog: gll_psc_v35.fit
extended_sources: Extended_14years
# model_xml: model.xml             # in place of the catalogue, or beside it
# sources:
#   - name: candidate
#     ra: 260.05 deg
#     dec: 57.92 deg
#     spectrum: PowerLaw
#     parameters: {Prefactor: 1e-13, Index: -2, Scale: 1000}
#     free: [Prefactor]
# components:                      # event types, fitted jointly
#   - {event_types: FRONT, isotropic: iso_P8R3_SOURCE_V3_FRONT_v1.txt}
#   - {event_types: BACK, isotropic: iso_P8R3_SOURCE_V3_BACK_v1.txt}
fit:
  optimize: true
  find_sources: {min_ts: 25, min_separation: 0.2 deg}   # or false
  free_radius: 3 deg               # the final fit frees the norms of the sources this near,
  free_ts: 20                      # with a TS above this,
  free_diffuse: true               # and the diffuse norms and the Galactic index
# For `skycounts lat sed`, `localize`, `extension` and `lightcurve`, with target or --source:
# sed: {bins: 8, index: 2}
# extension: {shape: both, max_radius: 2 deg}
# lightcurve: {bin_length: 30 d}
