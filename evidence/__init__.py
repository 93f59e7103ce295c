"""The studies behind docs/replication.md, their curves, and the code that judges the claims."""
