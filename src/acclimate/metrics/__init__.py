"""Statistics on arrays: audit sampling, estimates with confidence intervals, thresholds, forecasts and drift."""
