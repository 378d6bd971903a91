"""A model to take along: as SQL for a database, or as a table for a person."""
