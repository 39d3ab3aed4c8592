# skycounts simulate: FT1 photon files from a sky model.
# Paths start from this file's folder. Replace the paths and the cone.
photons:
  center: {ra: 260.05 deg, dec: 57.92 deg}   # leave out center and radius for the whole sky
  radius: 15 deg
  energy: [1 GeV, 100 GeV]
  event_types: [FRONT, BACK]       # or [PSF0, PSF1, PSF2, PSF3]
data:
  nominal_exposure: 6e11 cm2 s     # about 14 years, at 10 GeV; or give livetime or spacecraft
  caldb: caldb                     # the response files; default: $CALDB
  irfs: P8R3_SOURCE_V3
diffuse:
  galactic: gll_iem_v07.fits
  isotropic: iso_P8R3_SOURCE_V3_v1.txt
catalog: gll_psc_v35.fit           # `model_xml` and `sources` work too, as in `lat fit`
extended_sources: Extended_14years
# sources:
#   - name: Draco
#     ra: 260.05 deg
#     dec: 57.92 deg
#     dark_matter: {channel: b, mass: 100 GeV, sigma_v: 3e-25, log10_j: 18.8, scale_angle: 0.5 deg}
seed: 0
