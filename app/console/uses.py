"""What a model can do with a list of people."""

from app.api.models.stored import LoadedVersion
from app.console.addresses import address
from app.console.forms.form import Hyperlink


def main_use(version: LoadedVersion, file: str | None = None) -> Hyperlink | None:
    """A model of an amount only scores."""
    model = version.reference
    if version.model.prices_contacts:
        return Hyperlink("Make a contact list", address("models", model, "campaign", file=file))
    if version.model.values_customers:
        return Hyperlink("Value your customers", address("models", model, "valuation", file=file))
    return None
