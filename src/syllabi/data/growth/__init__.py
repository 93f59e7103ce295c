"""Starts training on shorter or coarser views of every batch, and ends it at full size."""
