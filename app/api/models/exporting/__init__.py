"""A model to take along: as JSON for another installation, as SQL, or as a table for a person."""
