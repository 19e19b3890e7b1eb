"""A Gibbs sampler, a variational scheme or EM as a standalone, vectorised NumPy module.

`entries` fits the lowering, to index notation and the log scale, to a sweep. `arrays`, `sums` and `contraction` turn a
formula at general indices into whole-array operations, and `draws` does so for a law. `terms` holds and prints the
operations, `statements` and `module` lay them out, and `runtime` has the helpers that the module carries with it.
"""
