"""Forms whose answers make up a request to the API."""
