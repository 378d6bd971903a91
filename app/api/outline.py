"""The API as a whole: how /docs presents it, and which addresses the middleware treats apart."""

import re

from app.platform.web.paths import Paths

INTRODUCTION = """\
Learn from past leads who buys, score new ones, and decide how many are worth contacting.

To do all this with forms and no JSON, open [the console](./).

Here, press **Authorize** and paste your API key, which this tab keeps until you close it. Then work
down the page: open a call and press **Execute**. The examples use the synthetic data that
`leadlift serve --demo` sets up, and many calls have a list of examples for other jobs.
"""

TAGS = {
    "Datasets": "Upload past leads with their outcomes, new leads, or customers.",
    "Models": "Learn from a data set what makes a lead buy, or a customer leave.",
    "Scoring": "Give each new lead a probability, a percentile, a grade and its reasons.",
    "Targeting": "Find the share of leads that is worth contacting, and the profit to expect.",
    "Campaigns": "Turn a model, a list of leads and a budget into a contact list.",
    "Customer value": "Estimate what each customer will be worth.",
    "Forecasts": "Say which open deals will be won, when, and for how much.",
    "Track record": "See what scores, forecasts and valuations promised, against what came.",
    "Explain": "See what drives the outcome, and what other actions would change.",
    "Reports": "Pages to read and share.",
    "CRM": "Pull leads from a CRM and write scores back. Make a connection with your own "
    "credentials first: this page puts the ids that you get into the calls that follow.",
    "Alerts": "What needs attention, and the webhooks that tell you so.",
    "Privacy": "Erase a person, and see who changed what.",
    "Keys": "Decide who may call this service.",
    "Operations": "Background jobs, health checks and metrics.",
}

PATHS = Paths(
    signed=re.compile(r"/(v1/hooks|reports)/.*"),
    pages=re.compile(r"/(console(/.*)?)?"),
    calculations=re.compile(
        r"/v1/(clv|targeting|models/[^/]+/"
        r"(targeting|effects|what-if|optimal-spend|compare|score/dataset))"
    ),
    score_role=re.compile(r"/v1/models/[^/]+/score(/batch|/file|/raw|/connector)?"),
    uploads=re.compile(
        r"/v1/datasets|/console/(upload|import)|/(v1|console)/models/[^/]+/score/file"
    ),
    shortcut="/v1/models/{model}/score",
)
