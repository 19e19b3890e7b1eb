"""An answer as a function for JAX or Stan, which differentiate what they run.

They get the same lowering and the same stable forms as the other languages. They have no higher precision to fall back
on, so `expansion` writes out what the others keep in helpers, and `writers` gives only the value.
"""
