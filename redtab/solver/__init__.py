"""Tree ensembles as arrays, and the compiled kernels that work on them."""
