# skycounts limits: what do these dwarfs allow for dark matter? From likelihoods in energy bins.
# Paths start from this file's folder.
dwarfs:                        # or the path of a table with these columns
  - {name: Draco, log10_j: 18.83, error: 0.12, profile: like_draco.txt}   # or an SED's FITS file
spectrum:
  channel: b
  table: AtProduction_gammas.dat   # or data:pppc, or data:cosmixs
  masses: [10 GeV, 30 GeV, 100 GeV, 300 GeV, 1 TeV]
method: likelihood
plain: true                    # the published rule: tables cannot be calibrated
# compare: {Albert et al. 2017: {file: limits_bb.txt, column: -1}}
