"""Actions that minimise expected loss, and the risks of rules."""
