"""Judging detectors and data."""
