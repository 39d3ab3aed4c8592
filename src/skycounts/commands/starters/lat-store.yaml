# skycounts lat store: stream all-sky weekly files into one indexed file, store.fits.
# Name that file as data.events anywhere else. Paths start from this file's folder.
data:
  events: weekly/lat_photon_weekly_w*.fits
  spacecraft: lat_spacecraft_merged.fits   # optional: applies the filter below
selection:                         # later analyses can cut further, but cannot undo these cuts
  energy: [1 GeV, 1 TeV]
  max_zenith: 90 deg
  event_class: SOURCE
  filter: DATA_QUAL>0 && LAT_CONFIG==1
