"""A simulation of the GPU layout, which needs no GPU."""
