"""Real data sets on which selectors are measured: `python -m evidence.selection`."""
