"""The expected log density under independent factors, in named expectations."""
