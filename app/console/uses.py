"""What a model can do with a list of people."""

from app.api.models.stored import LoadedVersion
from app.console.addresses import address
from app.console.forms.form import Hyperlink
from app.engine.families.family import PRICES_A_CONTACT


def main_use(version: LoadedVersion, file: str | None = None) -> Hyperlink | None:
    """A model of an amount only scores."""
    outputs, model = version.model.outputs, version.reference
    if outputs & PRICES_A_CONTACT:
        return Hyperlink("Make a contact list", address("models", model, "campaign", file=file))
    if outputs & {"churn_risk", "purchases"}:
        return Hyperlink("Value your customers", address("models", model, "valuation", file=file))
    return None
