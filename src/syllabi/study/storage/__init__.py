"""A study's folder, its checkpoints, and the digests that tie them to the code."""
