"""The examples, results and tables of Berger (1985), sections 4.2 to 4.4."""
