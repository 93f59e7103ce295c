"""The studies behind docs/replication.md and docs/auto.md, their curves, and their tables."""
