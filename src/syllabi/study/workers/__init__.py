"""Where runs execute: local processes, or a Dask cluster."""
