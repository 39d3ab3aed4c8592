# skycounts calibrate: how often would each kind of sky give a Bayes factor like the real one?
fit: fit.yaml                  # see `skycounts init fit`
mocks: 1000                    # for each truth
truths:                        # the first is the null hypothesis
  smooth:
    model: dark-matter
    parameters: best-fit       # or values: {halo: {norm: 1}}
    # changes: {components: {diffuse: {template: other-diffuse.fits}}}   # simulated, not fitted
  sources:
    model: point-sources
    parameters: best-fit
false_positive_rate: 0.01
seed: 0
