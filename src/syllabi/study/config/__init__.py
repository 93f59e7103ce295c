"""The study file, its checks, and the runs that it plans."""
