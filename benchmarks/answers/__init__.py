"""How often `ask` has the right answer, and whether it knows when it has none."""
