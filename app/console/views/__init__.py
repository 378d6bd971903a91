"""One module for each part of the job. A view calls a service and fills in a template."""
