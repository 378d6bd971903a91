"""Whose rows an id or an address leads to, and whose it must not."""

import numpy as np
import pytest

from app.engine.people.identifiers import as_identifiers
from app.engine.people.removal import removal_from
from app.engine.people.search import Search
from app.engine.tables.reading import read_records

JO = "p17@a.example"


def table(**columns):
    return read_records(
        [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    )


def people(domain="a", key="lead_id", ids=range(1, 101), **more):
    random = np.random.default_rng(ord(domain))
    own = {
        key: ids,
        "email": [f"p{n}@{domain}.example" for n in range(1, 101)],
        "age": [17, *random.integers(17, 60, 99).tolist()],
        "city": random.choice(list("uvwxyz"), 100).tolist(),
    }
    return table(**{name: cells for name, cells in (own | more).items() if cells is not None})


def log(key="lead_id", ids=range(1, 101), **more):
    return table(**{key: [*ids] * 3, "amount": [17, 5, 9] * 100}, **more)


def search(*values, ties=(), confirmed=(), **tables):
    """The numbers of the rows that go, by table, and the tables that are asked about."""
    found = Search(tables, {}, ties, confirmed)
    found.look_for(as_identifiers(values))
    rows = {}
    for place, own in found.found.items():
        rows.setdefault(place.dataset_id, set()).update(place.rows_of(own).arg_true() + 1)
    return rows, {place.dataset_id for place in found.doubtful}


THEIRS = {"leads": {17}, "log": {17, 117, 217}}


@pytest.mark.parametrize("value", ["17", "17.0", JO, JO.upper(), f"Jo <{JO}>"])
@pytest.mark.parametrize(
    ("own", "logged"), [("lead_id", "Lead ID"), ("id", "contact_id"), ("Kundennr", "kundennr")]
)
def test_a_log_follows_its_list_and_no_age_or_amount_is_an_id(value, own, logged):
    assert search(value, leads=people(key=own), log=log(logged, id=range(300))) == (THEIRS, set())


def test_an_unrelated_files_own_17_is_somebody_else():
    products = table(id=range(1, 101), colour=["red", "blue"] * 50)
    others = {"other": people("b"), "bare": people("c", email=None), "products": products}
    assert search(JO, leads=people(), **others) == ({"leads": {17}}, set())
    assert search("17", leads=people(), products=products) == ({"leads": {17}}, set())
    assert search("17", leads=people(), other=people("b")) == ({}, {"leads", "other"})


def test_a_newer_export_is_tied_by_its_rows():
    found, asked = search(JO, leads=people(), newer=people(key="id", email=None))
    assert (found, asked) == ({"leads": {17}, "newer": {17}}, set())


def test_a_log_that_two_lists_could_own_is_asked_about_unless_a_recipe_says():
    tables = {"leads": people(), "other": people("b"), "log": log()}
    assert search(JO, **tables) == ({"leads": {17}}, {"log"})
    assert search(JO, confirmed=["log"], **tables) == (THEIRS, set())
    for owner, rows in (("leads", THEIRS), ("other", {"leads": {17}})):
        tie = frozenset({(owner, "leadid"), ("log", "leadid")})
        assert search(JO, ties=[tie], **tables) == (rows, set())


def test_colleagues_stay():
    accounts = [f"A{n // 4}" for n in range(100)]
    shared = {"account_id": accounts, "Zuständig": [f"rep{n % 3}@a.example" for n in range(100)]}
    tables = {"leads": people(**shared), "accounts": table(account_id=sorted(set(accounts)))}
    assert search(JO, **tables) == ({"leads": {17}}, set())
    assert search("rep1@a.example", **tables) == ({}, set())
    assert "leads" not in search("A4", **tables)[0]
    office = people(email=["info@a.example"] * 9 + [f"p{n}@a.example" for n in range(91)])
    assert search("info@a.example", leads=office) == ({}, {"leads"})


def test_an_address_among_ids_is_that_persons():
    orders = log("customer_id", [JO.upper(), *(f"C{n}" for n in range(99))])
    found, _ = search(JO, leads=people(), orders=orders)
    assert found == {"leads": {17}, "orders": {1, 101, 201}}


def test_an_address_of_somebody_else_in_their_row_leads_to_nobody():
    spouses = [f"p{101 - n}@a.example" for n in range(1, 101)]
    private = [f"p{n}@home.example" for n in range(1, 101)]
    leads = people(spouse_email=spouses, **{"Personal E-mail 2": private})
    meetings = table(attendees=[f"p{n}@a.example; p{n + 1}@a.example" for n in range(1, 100)])
    for address in (JO, "p17@home.example"):
        assert search(address, leads=leads, meetings=meetings) == ({"leads": {17}}, set())


def test_a_row_that_names_their_id_is_still_its_own_persons():
    codes = [f"LEAD-{n:05}" for n in range(1, 101)]
    leads = people(ids=codes, sponsor_id=codes[::-1])
    calls = table(contact_ids=[";".join(codes[n : n + 1 + n % 2]) for n in range(100)])
    assert search(JO, leads=leads, calls=calls) == ({"leads": {17}}, set())


def test_who_made_the_call_is_not_the_lead_of_that_number():
    calls = log(id=range(1, 301), user_id=[n % 20 for n in range(300)])
    assert search(JO, leads=people(key="id"), log=calls) == (THEIRS, set())


def test_an_answer_confirms_one_column_and_no_other_number_17():
    calls = log(id=range(1, 301), member_id=[1 + n % 90 for n in range(5, 305)])
    orders = table(order_id=range(1, 101), lead_id=range(100, 0, -1))
    tables = {"leads": people(key="id"), "log": calls, "orders": orders}
    assert search(JO, **tables) == ({"leads": {17}}, {"log", "orders"})
    found, _ = search(JO, confirmed=["log/lead_id", "orders"], **tables)
    assert found == THEIRS | {"orders": {84}}


def test_a_code_that_a_product_has_too_is_not_theirs_alone():
    codes = [f"A{n:04}" for n in range(100)]
    found = Search({"leads": people(ids=codes), "stock": table(sku_id=codes[:50])}, {}, (), ())
    found.look_for([JO, "p77@a.example"])
    assert found.held_by_others({"a0016", "a0076"}) == {"a0016"}


def test_orders_lead_to_their_lines_and_not_to_others_on_the_same_deal():
    deals = table(deal_id=[f"D{n}" for n in range(100)], contact_id=range(1, 101))
    roles = table(deal_id=["D16", "D16", "D3"], contact_id=[17, 40, 4])
    stages = table(deal_id=[f"D{n}" for n in range(100)] * 2, stage=["a", "b"] * 100)
    tie = frozenset({("leads", "contactid"), ("deals", "contactid")})
    found, _ = search(
        JO, ties=[tie], leads=people(key="contact_id"), deals=deals, roles=roles, stages=stages
    )
    assert (found["leads"], found["deals"], found["stages"]) == ({17}, {17}, {17, 117})


def test_salesforce_ids_keep_their_case_and_lose_their_suffix():
    ids = ["00Q5g00000AbCdE", "00Q5g00000abcde", *(f"00Q5g000000{n:04}" for n in range(98))]
    assert search("00Q5g00000AbCdEEAV", leads=people(ids=ids))[0] == {"leads": {1}}
    assert search("l-2", leads=people(ids=[f"L-{n}" for n in range(100)]))[0] == {"leads": {3}}


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("mailto:JO@a.example?x=1, 'jo%40a.example'.", "mailto:*?x=1, '*'."),
        ("jo@a.example.csv.gz jo@a.example_old", "*.csv.gz *_old"),
        (
            "?to=mailto%3Ajo%40a.example&cc=jo%2Bx%40a.example",
            "?to=mailto%3A*&cc=jo%2Bx%40a.example",
        ),
        ("hi\\njo@a.example ok...jo@a.example so--jo@a.example", "hi\\n* ok...* so--*"),
        ("_jo@a.example_ 联系jo@a.example谢谢", "_*_ 联系*谢谢"),
        (
            "Same as L-0017. Ids: L-0016;l-0017|L-0018 ?id%3DL-0017",
            "Same as *. Ids: L-0016;*|L-0018 ?id%3D*",
        ),
        ("L-00170 XL-0017 L-0017-2 l-0017@b.example", None),
        ("mary.jo@a.example mary_jo@a.example o'jo@a.example x%2Bjo%40a.example", None),
        ("ajo@a.example jo@a.example.co.uk jo@a.examples", None),
    ],
)
def test_an_address_or_id_inside_a_text_is_told_from_longer_ones(text, left):
    def pseudonyms(mentions):
        return {each: "*" for each in mentions if each in ("jo@a.example", "l-0017")}

    notes = table(notes=[text])
    kept = removal_from(notes, np.array([False]), pseudonyms).of_table(notes)
    assert kept.text("notes")[0] == (left or text)
