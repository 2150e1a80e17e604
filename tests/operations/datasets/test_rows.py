"""Selecting rows, correcting cells, and datasets without a target."""

import json

import pytest

SALES = """key,area,kind,sold,owner,price
a,50,flat,2008-03-01,9007199254740993,100.5
b,60,house,2009-01-15,9007199254740992,200.5
c,,flat,,NA,300.5
d,80,,2010-07-04,7,400.5
"""


@pytest.fixture
def sales(client):
    client.upload("s", SALES, target="price", id="key", ignore=["sold", "owner"])
    return client


def read(client, where=None, **params):
    params |= {} if where is None else {"where": json.dumps(where)}
    return client.get("/datasets/s/rows", params=params)


def keys(client, where=None, **params):
    return "".join(row["values"]["key"] for row in read(client, where, **params).json()["rows"])


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({}, "abcd"),
        ({"kind": "flat"}, "ac"),
        ({"kind": {"ne": "flat"}}, "bd"),
        ({"kind": None}, "d"),
        ({"kind": {"in": ["house", None, "boat"]}}, "bd"),
        ({"kind": {"in": []}}, ""),
        ({"kind": {"not_in": ["house", None]}}, "ac"),
        ({"area": {"gt": 50, "lte": 80}}, "bd"),
        ({"area": {"lt": 1e300}, "kind": {"ne": None}}, "ab"),
        ({"area": "60.0"}, "b"),
        ({"price": {"gte": 300.5}}, "cd"),
        ({"key": {"gt": "b"}}, "cd"),
        ({"sold": {"gte": "2009-01-15"}}, "bd"),
        ({"sold": {"lt": "15 Jan 2009"}}, "a"),
        ({"sold": "7/14/2010"}, ""),
        ({"sold": "2010-07-04T02:00+02:00"}, "d"),
        ({"sold": {"gte": 2009}}, "bd"),
        ({"sold": {"lte": 2009}}, "ab"),
        ({"sold": 2009}, "b"),
        ({"sold": {"ne": 2009}}, "acd"),
        ({"sold": {"in": [2008, "2010-07", None]}}, "acd"),
        ({"sold": {"lte": "2009-01"}}, "ab"),
        ({"sold": {"gt": "2009-01"}}, "d"),
        ({"owner": 9007199254740993}, "a"),
        ({"owner": {"lt": 10}}, "d"),
        ({"owner": None}, "c"),
    ],
    ids=str,
)
def test_where_selects_by_any_column(sales, where, expected):
    assert keys(sales, where) == expected


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ({"size": 1}, "'size', which is no column"),
        ({"area": {"above": 1}}, "'above' is no operator"),
        ({"area": [1, 2]}, "use `in`"),
        ({"area": {}}, "no condition"),
        ({"area": {"lt": None}}, "nothing is `lt` null"),
        ({"area": "big"}, "'big', which is not a plain number"),
        ({"sold": {"lt": "3/4/2009"}}, "either number could be the day"),
        ({"sold": {"lt": "2009-02-30"}}, "not a date"),
        ({"sold": {"lt": {"query": "sold"}}}, "no query here"),
        ([1], "not a JSON object"),
    ],
    ids=str,
)
def test_a_bad_filter_names_its_fault(sales, where, words):
    response = read(sales, where)
    assert response.status_code == 422 and words in response.json()["detail"]


@pytest.mark.parametrize(
    "dates",
    [
        ("12/31/2019", "1/2/2020", "2/1/2020"),
        ("31/12/2019", "2/1/2020", "1/2/2020"),
        ("31.12.19", "02.01.20", "01.02.20"),
        ("31-Dec-2019", "2 January 2020", '"Feb 1, 2020"'),
        ("2019/12/31 11:59 PM", "2020/1/2 12:00 AM", "2020-02-01T00:00:00.5Z"),
    ],
)
def test_dates_compare_in_the_usual_spellings(client, dates):
    lines = [
        f"{key},{i},{date},{i}.5" for i, (key, date) in enumerate(zip("abc", dates, strict=True))
    ]
    client.upload("s", "\n".join(["key,x,on,y", *lines]), target="y", id="key", ignore="on")
    assert keys(client, {"on": {"gte": "2020-01-01", "lt": "2020-01-03"}}) == "b"
    assert keys(client, {"on": "2019-12-31"}) == keys(client, {"on": {"lte": "2019-12-31"}}) == "a"


def test_a_stored_cell_that_is_no_date_is_named(client):
    client.upload("s", "x,on,y\n1,2020-01-01,a\n2,soon,b\n", target="y", ignore="on")
    assert "Column 'on' has 'soon'" in read(client, {"on": {"lt": "2021-01-01"}}).json()["detail"]


def test_equality_works_on_any_cells_and_amounts_are_never_sorted_as_text(client):
    file = 'key,x,batch,year,fee,y\na,1,2020-01,2008.0,"$1,200",p\nb,2,old,2009.0,$90,q\n'
    client.upload("s", file, target="y", id="key", ignore=["batch", "year", "fee"])
    assert keys(client, {"batch": "old", "year": 2009, "fee": "$90"}) == "b"
    assert "'$1,200', which is not a plain" in read(client, {"fee": {"gt": 100}}).json()["detail"]


def test_rows_are_read_by_id_and_number_in_pages_and_files(sales):
    assert keys(sales, id=["d", "a"], row=[1]) == "abd"
    assert keys(sales, {"kind": "flat"}, id=["d", "a"]) == "a"
    page = read(sales, {"price": {"gt": 150}}, offset=1, limit=1).json()
    assert (page["total"], [row["row"] for row in page["rows"]]) == (3, [2])
    assert read(sales, {"kind": "flat"}, format="csv").text.count("\n") == 3
    assert read(sales, id="z").status_code == read(sales, row=9).status_code == 404


def test_rows_are_deleted_by_where(sales):
    def delete(where):
        return sales.delete("/datasets/s/rows", params={"where": json.dumps(where)})

    version = delete({"kind": "flat"}).json()["version"]
    assert keys(sales) == "bd"
    again = delete({"kind": "flat"}).json()
    assert (again["version"], again["warnings"][0]["code"]) == (version, "no_rows_matched")
    assert delete({}).status_code == delete({"price": {"gt": 0}}).status_code == 422
    assert keys(sales) == "bd"


def test_a_patch_changes_only_the_cells_sent(sales):
    expected = read(sales).json()["rows"]
    changes = [
        {"key": "d", "price": 1.5, "sold": None},
        {"row": 0, "kind": " boat ", "area": 5.5},
        {"row": 2, "values": {"key": "c", "area": 70}},
    ]
    assert sales.patch("/datasets/s/rows", json={"rows": changes}).status_code == 200
    expected[3]["values"] |= {"price": 1.5, "sold": None}
    expected[0]["values"] |= {"kind": "boat", "area": 5.5}
    expected[2]["values"] |= {"area": 70}
    assert read(sales).json()["rows"] == expected
    reply = sales.ask("/predict", dataset="s", k=1, rows=[[80, None]])
    assert reply["predictions"] == [1.5]


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({"key": "z", "area": 1}, 404, "no row with the id 'z'"),
        ({"area": 1}, 422, "must name its row by 'key' or `row`"),
        ({"key": "b"}, 422, "a cell to change"),
        ({"key": "b", "size": 1}, 422, "'size', which the dataset does not"),
        ({"key": "b", "area": "wide"}, 422, "'wide' at `rows[1]`"),
        ({"key": "b", "row": 2, "area": 1}, 422, "id cannot be changed"),
        ({"id": "c", "key": "b", "area": 1}, 422, "id cannot be changed"),
        ({"id": "c", "values": {"key": "b", "area": 1}}, 422, "id cannot be changed"),
        ({"row": 0, "kind": "x"}, 422, "Row 0 is named twice"),
    ],
    ids=str,
)
def test_a_bad_patch_changes_nothing(sales, change, status, words):
    before = read(sales).json()
    response = sales.patch("/datasets/s/rows", json={"rows": [{"key": "a", "area": 1}, change]})
    assert response.status_code == status and words in response.json()["detail"]
    assert read(sales).json() == before


def test_a_dataset_needs_no_target_and_can_get_or_lose_one(client):
    described = client.upload("s", "x,c\n1,p\n2,q\n", task="none")
    assert (described["task"], described["target"], described["classes"]) == ("none", None, None)
    client.ask("/datasets/s/rows", X=[[3, "p"]])
    assert client.post("/datasets/s/rows", content="x,c\n4,q\n").json()["n_rows"] == 4
    assert "`X` alone" in client.refusal("/datasets/s/rows", X=[[3, "p"]], y=[1])
    assert client.patch("/datasets/s", json={"category": ["x"]}).json()["task"] == "none"
    assert client.patch("/datasets/s", json={"target": "c"}).json()["classes"] == ["p", "q"]
    columns = client.patch("/datasets/s", json={"task": "none"}).json()["columns"]
    assert [column["type"] for column in columns] == ["category", "ignore"]
    assert client.ask("/datasets", name="v", X=[[1, 2]], task="none")["n_rows"] == 1
    assert "no target" in client.put("/datasets/w?task=none&target=c", content="x,c\n1,p").text
