# skycounts calibrate: the flux-PDF paper's scan over the luminosity cutoff. This one runs as it is.
paper:
  luminosity_cutoffs: [0.75e36, 1e36, 2e36, 3e36, 4e36, 5e36, 6e36, 8e36, 10e36, 20e36]   # photons / s
  background_level: 6.6        # mean diffuse counts in a pixel
  # diffuse:                   # default: an analytic stand-in
  #   - {file: gas.npy, weight: 10.5}
  #   - {file: compton.npy, weight: 5.9}
  # diffuse_exposure: exposure.npy
mocks: 10000                   # for each cutoff, and for dark matter
false_positive_rate: 0.01
seed: 0
