"""Erasing a person from all that is stored."""
