import pytest

from app.errors import Problem
from tests.support.combining import Combined
from tests.support.training import table_of


def joined(name, own, theirs, **request):
    leads = {"id": [f"L{n}" for n in range(len(own))], name: own}
    other = {name: theirs, "size": [f"s{n}" for n in range(len(theirs))]}
    joins = [{"dataset_id": "other", "key": name}]
    return Combined({"leads": leads, "other": other}, joins=joins, **request)


@pytest.mark.parametrize(
    ("name", "own", "theirs", "expected"),
    [
        (
            "product",
            ["GTXPro", " gtx  pro", "C#", None],
            ["GTX Pro", "C++"],
            ["s0", "s0", None, None],
        ),
        ("customer", ["17850.0", "7", "007"], ["17850", "007"], ["s0", None, "s1"]),
        ("account_id", ["aB", "ab", "A-1"], ["ab", "AB", "A1"], [None, "s0", None]),
        ("account", ["aB3", "Ab3", "ab3", "x 1"], ["aB3", "Ab3", "X-1"], ["s0", "s1", None, "s2"]),
        ("part", ["1-23", "12 3"], ["12-3", "Big 4"], [None, "s0"]),
        ("email", ["Jo@X.example", "j.o@x.example"], ["jo@x.example", "a@b.c"], ["s0", None]),
        (
            "key",
            ["123456789012345678"] * 2,
            ["123456789012345679", "123456789012345678"],
            ["s1"] * 2,
        ),
    ],
)
def test_names_match_as_people_type_them_and_ids_exactly(name, own, theirs, expected):
    made = joined(name, own, theirs)
    assert made.column("size") == expected
    assert made.recipe.joins[0].matched == pytest.approx(1 - expected.count(None) / len(own))


def test_a_key_may_repeat_only_with_the_same_values():
    leads = {"id": ["a", "b"], "account": ["Acme", "Bolt"]}
    other = {"account": ["Acme", "ACME ", "Bolt", "Idle", "Idle"], "tier": list("xXyab")}
    joins = [{"dataset_id": "other", "key": "account"}]
    assert Combined({"leads": leads, "other": other}, joins=joins).column("tier") == ["x", "y"]
    other["tier"][1] = "z"
    with pytest.raises(Problem, match=r"'ACME' in rows 2 and 3, with 'tier' 'x' and 'z'"):
        Combined({"leads": leads, "other": other}, joins=joins)


def test_a_join_builds_on_an_earlier_one_and_each_file_keeps_its_conventions(tmp_path):
    (tmp_path / "a.csv").write_text(
        "name;revenue;region;renewed\nAcme;1.234;N;01.02.2025\nB;2,5;S;13.02.2025"
    )
    sources = {
        "leads": {"id": ["a"], "account": ["Acme"], "revenue": [1.234]},
        "accounts": table_of(tmp_path / "a.csv"),
        "regions": {"region": ["n"], "manager": ["M1"]},
    }
    joins = [
        {"dataset_id": "accounts", "key": "name", "own_key": "account"},
        {"dataset_id": "regions", "key": "region"},
    ]
    (row,) = Combined(sources, joins=joins).rows
    assert (row["revenue"], row["revenue (account)"]) == (1.234, 1234)
    assert (row["renewed"], row["manager"]) == ("2025-02-01", "M1")


def test_what_came_after_the_cut_off_is_no_feature():
    leads = {"id": ["a", "b"], "account": ["X", "Y"], "last_seen": ["2025-01-01", "2025-09-01"]}
    other = {
        "account": ["X", "Y"],
        "tier": ["gold", "silver"],
        "created": ["2025-02-19", "2025-06-01"],
        "last_order": ["2025-08-01", None],
    }
    joins = [{"dataset_id": "other", "key": "account"}]
    made = Combined({"leads": leads, "other": other}, joins=joins, as_of="2025-03-01")
    assert made.column("tier") == ["gold", None]
    assert made.column("days since created") == [10, None]
    assert not any("last_order" in name for name in made.names)
    assert "days since last_seen" not in made.names
    assert made.table.origin.not_features["last_seen"][0] == "after_cut_off"
