"""Judging versions on later leads: one at a time, against each other, and over time."""
