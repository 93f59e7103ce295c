"""Studies: the study file, the loop of one run, the run store, and where runs execute."""
