"""Defenses that look for poison in the training rows."""
