"""Chains, z[t] ~ Law(z[t − 1]), integrated out as one conditional, in time linear in their length.

A chain and what is observed of it become two statements: the density of the observations, and a `Path` that gives
the law of any states.
"""
