"""Worked derivations, each a script on the public interface. `python -m derivations` builds the handbook."""
