"""Learning curves: one table, the readers that fill it, and the statistics that start from it."""
