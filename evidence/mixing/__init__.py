"""Languages, or a data set's classes, mixed in every batch. Each study file is one workload."""
