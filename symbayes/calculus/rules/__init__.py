"""The planner's rules. Each returns a rewrite, or a `NoMatch` that says why it does not apply."""
