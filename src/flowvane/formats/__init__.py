"""Bytes to batches of flows, and tables back to files."""
