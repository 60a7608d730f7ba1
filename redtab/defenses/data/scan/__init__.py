"""The trigger scan: code the table, search it, refine each candidate rule, and test it."""
