"""Questions put to a model: expectations, laws, tests, decisions and objective priors."""
