"""Worked derivations: the engine's own conditionals told as steps, and their numerical verification."""

from symbayes.inference.working.verification import Verification, VerificationError, verify

__all__ = ["Verification", "VerificationError", "verify"]
