"""Standard results, derived afresh by the engine."""
