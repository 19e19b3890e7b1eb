"""Actions that minimise expected loss."""
