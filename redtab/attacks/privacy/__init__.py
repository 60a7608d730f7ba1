"""Membership and attribute inference: learning about a model's training rows."""
