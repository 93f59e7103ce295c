"""Ordinary loops of epochs, under selectors and `Grow`. Each study file is one workload."""
