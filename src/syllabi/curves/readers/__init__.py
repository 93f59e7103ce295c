"""One log format a file. Each ends in the table of curves."""
