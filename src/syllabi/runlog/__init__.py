"""The record of runs on disk, written by studies and adapters and read by the report."""
