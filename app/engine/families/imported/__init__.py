"""Models from another tool's coefficients."""
