"""Named requests for /docs.

Give each only the fields that its job needs: people change the names and leave the rest as it is.
"""

from collections.abc import Mapping
from typing import Any

from fastapi import Body
from pydantic import ConfigDict


def offering(examples: Mapping[str, object]) -> Any:
    """Marks a route's body, for which the page then has a list to choose from."""
    return Body(openapi_examples={name: {"value": each} for name, each in examples.items()})


def shown_as_first(examples: Mapping[str, Any]) -> ConfigDict:
    """For the body's schema, from which other tools would make up a value for every field."""
    return ConfigDict(json_schema_extra={"examples": [next(iter(examples.values()))]})
