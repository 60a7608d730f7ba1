"""Data poisoning: flipped labels, and backdoors."""
