"""The sources of a template model: spectra, shapes, catalogues and XML."""
