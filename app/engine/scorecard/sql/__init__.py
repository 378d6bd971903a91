"""The scorecard's back end for a database: one SELECT that scores a table where it stands."""
