"""The explorer: its sentences for the server's warnings."""

import pytest
from playwright.sync_api import expect

from nearkin.schemas.codes import WARNINGS
from tests.browser.pages import address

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
        texts = described(page, warnings, ["reading", "types", "settings"])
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
    expect(shown).to_contain_text("Text above the header was skipped.")
    expect(shown).not_to_contain_text("Lines to skip")
