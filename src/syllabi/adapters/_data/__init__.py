"""What adapters for datasets need: rows by task, and batches of them."""
