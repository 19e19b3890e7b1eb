"""A Gibbs sampler, a variational scheme or EM as a standalone, vectorised NumPy module.

`entries` writes matrices in index notation and products on the log scale. `arrays` turns a formula at general indices
into whole-array operations, with `sums` and `contraction` for its sums, and `draws` does so for a law. `terms` holds and prints
the operations, `module` lays out the loop, and `runtime` has the helpers that the module carries with it.
"""
