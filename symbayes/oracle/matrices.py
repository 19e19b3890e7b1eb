"""Matrix expressions."""
