from functools import partial
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from app.engine.families.equation_model import finished
from app.engine.families.family import Family, Trained
from app.engine.families.uplift.arm_equations import fit_arms
from app.engine.families.uplift.arms import (
    ask_if_treatments_lower_the_yes,
    find_arms,
    read_arms,
    require_a_lottery,
    require_full_arms,
)
from app.engine.families.uplift.figures import TreatmentFigures, UpliftFigures
from app.engine.families.uplift.groups import telling_groups
from app.engine.families.uplift.model import UpliftModel
from app.engine.families.uplift.strata import weigh_strata
from app.engine.families.yes_or_no.history import read_yes_or_no
from app.engine.families.yes_or_no.meaning import settle_meaning
from app.engine.families.yes_or_no.options import YesOrNoOptions
from app.engine.features.terms import columns_of
from app.engine.roles.role import Role
from app.engine.scorecard.scorecard import ARM, Treatments
from app.engine.stats.links import Kind
from app.engine.stats.uplift import HeldOutTest
from app.engine.tables.filters import Value
from app.engine.tables.table import Table
from app.engine.training.columns import Reason, Reserved
from app.engine.training.history import History
from app.engine.training.screening import Screen
from app.engine.training.specification import Name, Names
from app.engine.training.training import Training, TrainingContext, Validated
from app.errors import Problem


class UpliftOptions(YesOrNoOptions):
    treatment_column: Name | None = Field(
        None,
        description="The arm of a randomised test that each lead was in. The model then learns "
        "what each arm adds to a lead's chance, and not just who buys.",
    )
    control: Value | None = Field(
        None,
        description='The arm that got nothing; "" if that is a blank. Found for you when obvious.',
    )

    strata: Names | None = Field(
        None,
        description="The arms were drawn at random within each value of these columns, at shares "
        "that may differ from one to the next.",
    )

    @model_validator(mode="after")
    def _control_has_its_column(self) -> Self:
        if self.control is not None and not self.treatment_column:
            raise ValueError("`control` needs `treatment_column`")
        if self.strata and not self.treatment_column:
            raise ValueError("`strata` need `treatment_column`")
        return self


class UpliftFamily(Family[UpliftOptions]):
    options = UpliftOptions
    model = UpliftModel
    outputs = frozenset({"uplift"})

    def chosen_by(self, options: UpliftOptions) -> str | None:
        return "treatment_column" if options.treatment_column else None

    def kind(self, options: UpliftOptions) -> Kind:
        return options.kind or "logit"

    def train(
        self, table: Table, options: UpliftOptions, work: TrainingContext
    ) -> Trained[UpliftModel]:
        column, history = options.treatment_column, History(table, options)
        assert column is not None
        coding = read_yes_or_no(history, options)
        meaning = settle_meaning(history, options, coding)
        treatments = find_arms(history, column, options.control, meaning)
        read_arms(history, treatments)
        strata = [table.column(name, "`strata`").name for name in options.strata or ()]
        weigh_strata(history, strata)
        ask_if_treatments_lower_the_yes(history, treatments)
        history.roles += [Role.stated("stratum", name, "strata") for name in strata]
        model = UpliftModel(
            kind=self.kind(options),
            target=options.target,
            meaning=meaning,
            treatments=treatments,
            strata=strata,
            **coding._asdict(),
        )
        reserved = Reserved(barred={column: Reason("treatment", "It is the treatment.")})
        screen = Screen(model.outcome_type)
        training = Training(history, options, screen, reserved, work)
        require_full_arms(history, treatments)
        require_a_lottery(training, screen, options, treatments, strata)
        validated = training.fit(
            model, expand=model.expand, fit_equations=partial(fit_arms, treatments)
        )
        return finished(
            training,
            model,
            validated,
            UpliftFigures,
            treatment_column=column,
            control=treatments.control or "",
            treatments=_describe_arms(training, validated, treatments),
        )


def _describe_arms(
    training: Training, validated: Validated, treatments: Treatments
) -> list[TreatmentFigures]:
    if not HeldOutTest.is_complete(validated.held_out):
        raise Problem(
            "arm_too_small",
            "An arm has none of the newest leads, on which the model is tested. With no date of "
            "arrival, it is tested on all.",
            remedy="Send `date_column: false`.",
            fields=["date_column"],
            column=treatments.column,
        )
    test, splits = HeldOutTest(validated.held_out, treatments.direction), validated.splits
    judged = splits.sample.frame.take(np.concatenate([unseen for _, unseen in splits.pairs]))
    sources = [training.choice.sources[name] for name in columns_of(training.choice.terms)]
    arms, sample = training.sample.frame.numbers(ARM), training.sample
    return [
        TreatmentFigures(
            treatment=treatments.arms[place],
            rows=int((arms == place + 1).sum()),
            coefficients=training.summarise(name, validated.fits[name], sample)[0],
            groups=telling_groups(test, place, judged, sources),
        )
        for place, name in enumerate(treatments.equations)
    ]
