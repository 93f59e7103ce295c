"""Measures a training step without changing it: rows' losses, extra passes and norms."""
