"""How procedures and tests fare over repeated data."""
