# skycounts lat select|bin|livetime|exposure|psf: this one file serves all of these steps.
# Paths start from this file's folder. Replace the paths and the centre.
data:
  events: photons/*_PH*.fits       # FT1 files or a store: a path, a glob, a list file, or a list
  spacecraft: photons/*_SC*.fits   # FT2 files, for good times and livetime
  # livetime: runs/lat-livetime/livetime.fits   # a finished cube, ours or gtltcube's
  # nominal_exposure: 1e11 cm2 s   # instead of both: approximate, stated at 10 GeV
  caldb: caldb                     # the folder of the response files; default $CALDB
  # irfs: P8R3_SOURCE_V3           # default: the newest for the photons' class
selection:
  center: {ra: 260.05 deg, dec: 57.92 deg}   # or glon and glat
  radius: 10 deg
  energy: [1 GeV, 100 GeV]
  # time: [2008-08-04, 2022-08-04] # UTC, or mission times in s
  max_zenith: 90 deg
  event_class: SOURCE
  event_types: [FRONT, BACK]       # or some of PSF0 to PSF3, or of EDISP0 to EDISP3
  filter: DATA_QUAL>0 && LAT_CONFIG==1
energy_bins: 16                    # logarithmic; or a list of edges
map:                               # for bin and exposure; HEALPix is {nside: 128, frame: galactic}
  width: 14 deg
  pixel_size: 0.1 deg
  frame: icrs
  projection: AIT
livetime_cube:
  sky: all                         # or field
