"""Filling blanks, sampling and export."""
