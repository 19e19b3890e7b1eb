"""From model text or Python objects to a checked `Graph`."""
