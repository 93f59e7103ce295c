"""Each chart as a Vega-Lite specification, from which come both the page and the files."""
