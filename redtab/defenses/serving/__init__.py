"""Serving guards. Each wraps a scoring function, and answers NaN for a row that it refuses."""
