"""Integrals of up to eight dimensions, estimated in float64 arrays. docs/quadrature.md describes the method."""
