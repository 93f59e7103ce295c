"""The report in words: the verdict, warnings and tables."""
