"""The explorer: its words for the server's warnings and errors."""

import pytest
from playwright.sync_api import expect

from nearkin.schemas.codes import WARNINGS
from tests.browser.pages import address, patients, pick_file, store_patients

pytestmark = pytest.mark.slow


def described(page, warnings, controls):
    script = """async ([warnings, controls]) => {
        const { describeWarning } = await import("./explorer/parts/warnings.js");
        return warnings.map(own => describeWarning(own, controls));
    }"""
    return page.evaluate(script, [warnings, controls])


def test_every_warning_code_has_a_sentence_that_names_no_code_or_option(visit):
    page = visit()
    script = "import('./explorer/parts/warnings.js').then(own => Object.keys(own.WARNINGS))"
    assert sorted(page.evaluate(script)) == sorted(WARNINGS)
    sent = {"message": "Send `some_option`.", "options": ["some_option"]}
    codes = [*WARNINGS, "from_a_later_release"]
    for fields in {}, sent, sent | {"columns": ["a"], "rows": [1], "models": ["m"]}:
        warnings = [{"code": code} | fields for code in codes]
        texts = described(page, warnings, ["reading", "markers", "types", "settings"])
        silent = {code for code, text in zip(codes, texts, strict=True) if text is None}
        assert silent == {"other_sheets", "no_positive_label", "folds_for_leave_one_out"}
        for text in filter(None, texts):
            assert text[0].isupper() and text.endswith(".")
            assert not set(text) & set("_`{}") and "undefined" not in text


def test_advice_is_given_only_where_its_control_is(visit, http):
    lines = [f"{i % 7},{i * i % 5},{i % 3}" for i in range(30)]
    content = "\n".join(["A title", "", "a,b,{rows} `k`", *lines])
    http.put("/datasets/titled", params={"target": "{rows} `k`"}, content=content)
    page = visit(address("titled"))
    guess = "The whole numbers in “{rows} `k`” could be classes or amounts, so the task is a guess."
    shown = page.locator("#data .warnings")
    expect(shown).to_contain_text(f"{guess} Change “Task” if it is wrong.")
    expect(shown).to_contain_text("starting 'A title', was passed over.")
    expect(shown).not_to_contain_text("Lines to skip")


def test_a_warning_keeps_its_column_and_its_cause(visit, http):
    lines = [f",{'-' if i == 4 else i % 7 + 0.5},{'ab'[i % 2]}" for i in range(30)]
    http.put("/datasets/causes?target=y", content="\n".join(["blank,size,y", *lines]))
    page = visit(address("causes", threshold=2))
    shown = page.locator("#data .warnings")
    expect(shown).to_contain_text(
        "Column 'blank' has no values, so it is kept but is no feature. To use it, choose its type."
    )
    expect(shown).to_contain_text("Column 'size' has '-' at line 6, which was read as a missing")
    expect(page.locator("#evaluation .warnings")).to_contain_text(
        "Precision cannot be worked out because no row is predicted as 'b'."
    )


def test_a_broken_model_says_what_it_has_lost(visit, http):
    fields = store_patients(http, "shrunk") | {"features": ["age", "ward"]}
    http.put("/models/shrunk", json=fields).raise_for_status()
    http.patch("/datasets/shrunk?force=true", json={"ignore": ["ward"]}).raise_for_status()
    shown = visit("/#model=shrunk").locator("#model .warnings")
    expect(shown).to_contain_text("'ward'")
    expect(shown).not_to_contain_text("choose from")


def test_an_error_advises_only_the_controls_of_its_form(visit, http):
    http.put("/models/typed", json=store_patients(http, "typed")).raise_for_status()
    content = patients() + "\n1.0,old,2,2001,sick"
    page = visit(refused=[422])
    pick_file(page, "new.csv", content)
    page.click("#send")
    expect(page.locator(".error")).to_contain_text("list it under “Missing markers”")
    page = visit("/#model=typed")
    pick_file(page, "new.csv", content, "#to-score")
    page.click("#score")
    expect(page.locator(".error")).to_contain_text("which is no number; fix or empty it.")


def test_an_error_advises_no_route_and_no_setting_of_the_server(visit, start_server):
    url = start_server(max_upload_bytes=2000).url
    page = visit("/#model=absent", url=url, has_key=False, refused=[404, 413])
    expect(page.locator(".error")).to_contain_text("There is no model 'absent'")
    expect(page.locator(".error")).not_to_contain_text("PUT")
    page.get_by_role("link", name="Datasets and models").click()
    pick_file(page, "large.csv", patients())
    expect(page.locator(".error")).to_contain_text("append it in parts.")


def test_advice_ends_where_it_needs_a_control_that_is_not_there(visit):
    cases = {
        "`folds` is 5 but there are 3 groups; use no more folds than that.": (
            "The number of folds is 5 but there are 3 groups."
        ),
        "It has '; `x`, or y. Z'; fix it, or list the column under `category` or `ignore`.": (
            "It has '; `x`, or y. Z'; fix it, or give the column the type “category” or “ignore”."
        ),
        "It is odd; set `header` to false if it is data, or to true if not. It is kept.": (
            "It is odd. It is kept."
        ),
        "They differ. Send a `validation` that suits both, or `force=true`.": "They differ.",
        "It needs classes; use /evaluate, or set `task` to classification.": "It needs classes.",
    }
    script = """async messages => {
        const { inPageWords } = await import("./explorer/parts/messages.js");
        return messages.map(own => inPageWords(own, ["types"]));
    }"""
    assert visit().evaluate(script, list(cases)) == list(cases.values())
