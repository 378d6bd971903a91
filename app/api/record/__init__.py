"""The record of what was promised: a lead's scores, their outcomes, and the track record."""
