"""Measures of quality and diversity, and the pages that show them."""
