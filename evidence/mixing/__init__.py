"""Ten languages on which mixtures are measured: `python -m evidence.mixing`."""
