"""Several sources, numbered or streamed, as the data of one run."""
