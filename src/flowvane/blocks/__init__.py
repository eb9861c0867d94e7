"""Passes over blocks of rows."""
