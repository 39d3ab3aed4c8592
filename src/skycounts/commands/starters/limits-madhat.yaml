# skycounts limits: what do these dwarfs allow for dark matter? From MADHAT's files.
# Paths start from this file's folder. Put data:dwarfs/ before each to download it.
dwarfs: Input/set0.dat
data:
  observed: PMFdata/nobs8bpd.dat
  pmf: PMFdata/pmf8bpd.dat
  total_pmf: PMFdata/pmf1b.dat # gives the correlation between bins
spectrum: Input/dmbb.dat       # or {channel: b, masses: [10 GeV, 100 GeV]}
method: calibrated             # `madhat` is only for comparing with published limits
confidence: 0.95
seed: 0
