"""Any table, whatever file it came from, and its cells as numbers and as labels."""
