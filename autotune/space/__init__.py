"""What to tune: the space file, its expressions and its valid configurations."""
