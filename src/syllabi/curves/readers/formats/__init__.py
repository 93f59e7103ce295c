"""One log format a file. Each gives a `Log` for every run, and `sources` says when it is used."""
