"""One file for each question. Every `Check` that a file here defines is found by itself."""
