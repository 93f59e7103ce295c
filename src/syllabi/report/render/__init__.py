"""The report to look at: charts, figure files and the page."""
