"""Several exports and logs to one row a lead, as it stood at a cut-off."""
