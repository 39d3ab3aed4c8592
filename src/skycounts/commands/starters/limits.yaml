# skycounts limits: what do these dwarfs allow for dark matter? From photons.
# Paths start from this file's folder. See also `skycounts init limits-tables` and `limits-madhat`.
data:
  events: photons/*_PH*.fits   # FT1 files or a store, covering 10 deg around each dwarf
  spacecraft: photons/*_SC*.fits
  caldb: caldb                 # or data:caldb, which downloads the responses
catalog: gll_psc_v35.fit       # or data:4fgl/gll_psc_v35.fit
extended_sources: Extended_14years
diffuse:                       # without these, the method is `calibrated`, on aperture counts
  galactic: gll_iem_v07.fits
  isotropic: iso_P8R3_SOURCE_V3_v1.txt
dwarfs:                        # also samples such as `classical`, or the path of a table
  - Draco                      # from the catalogue, which is downloaded
  - {name: Sculptor, ra: 15.02 deg, dec: -33.72 deg, log10_j: 18.58, error: 0.05}
spectrum:
  channel: [b, tau]            # any of the table, or `line`; or give `dnde: FILE`
  table: AtProduction_gammas.dat   # or data:pppc, or data:cosmixs
  masses: [10 GeV, 30 GeV, 100 GeV, 300 GeV, 1 TeV]
method: likelihood             # or several: [likelihood, calibrated, madhat]
process: annihilation          # or decay, with log10 D in the place of log10_j
confidence: 0.95
seed: 0
