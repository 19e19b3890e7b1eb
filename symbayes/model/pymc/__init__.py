"""A PyMC model as model text and values. `tensors` writes the entries of its graph, and `laws` its variables."""
