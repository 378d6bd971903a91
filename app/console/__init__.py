"""Pages and forms over the services of the API, for people who do not write JSON."""
