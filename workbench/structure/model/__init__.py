"""The statistical parser: a CRF with its features, priors, span boundaries and calibration."""
