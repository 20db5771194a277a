"""Metrics and paired comparisons."""
