"""Vector and matrix unknowns: `kernels` integrates them, `moments` averages over them, `functions` transforms them."""
