"""What users hold. `public` gathers the names; the command needs only `core`, and loads no more."""
