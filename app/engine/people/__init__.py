"""Finding a person's rows across tables, and taking them out."""
