"""What users hold. `public` gathers the names; the command needs only `reports`, and loads no more."""
