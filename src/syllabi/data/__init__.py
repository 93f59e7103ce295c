"""Turns a choice into a batch: rows, splits, mixtures and streams. It knows nothing of hosts."""
