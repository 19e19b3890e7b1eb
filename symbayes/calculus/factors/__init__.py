"""What a density is made of, and what the planner integrates."""
