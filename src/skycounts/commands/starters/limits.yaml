# skycounts limits: what do these dwarfs allow for dark matter? From photons.
# Paths start from this file's folder. For MADHAT's files, see `skycounts init limits-madhat`.
data:
  events: photons/*_PH*.fits   # FT1 files or a store, covering 10 deg around each dwarf
  spacecraft: photons/*_SC*.fits
  caldb: caldb                 # or data:caldb, which downloads the responses
catalog: gll_psc_v35.fit       # or data:4fgl/gll_psc_v35.fit
dwarfs:                        # or the path of a table with these columns
  - {name: Draco, ra: 260.05 deg, dec: 57.92 deg, log10_j: 18.83, error_up: 0.12, error_down: 0.12}
spectrum:
  channel: b                   # any of PPPC 4 DM ID, or `line`; or give `dnde: FILE`
  table: AtProduction_gammas.dat   # leave it out to download the table
  masses: [10 GeV, 30 GeV, 100 GeV, 300 GeV, 1 TeV]
process: annihilation          # or decay, with log10 D in the place of log10_j
confidence: 0.95
seed: 0
