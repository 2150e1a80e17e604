from html.parser import HTMLParser

import pytest

from nearkin.cli.report import write_report
from nearkin.client import Client

TITLES = ["Confusion matrix", "ROC curve", "Precision-recall curve", "Calibration"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, text):
        self.texts.append(text)

    def after(self, text, count=1):
        start = self.texts.index(text) + 1
        return self.texts[start : start + count]


@pytest.fixture
def report(samples, tmp_path):
    def write(**fields):
        evaluation = samples.ask("/evaluate", **fields)
        write_report(Client(http=samples), fields, evaluation, tmp_path / "out.html")
        return Page((tmp_path / "out.html").read_text("utf-8")), evaluation

    return write


def test_a_report_holds_the_figures_and_plots_and_refers_to_no_other_file(report):
    fields = {"dataset": "breast_cancer", "positive_label": "malignant", "threshold": 0.3}
    page, evaluation = report(**fields, confidence=0.9, include=["rows"])
    recall, (low, high) = evaluation["metrics"]["recall"], evaluation["intervals"]["recall"]
    assert page.after("90% interval", 2) == ["Always benign", "Always malignant"]
    expected = [f"{recall:.3f}", f"{low:.3f} to {high:.3f}", "0.000", "1.000"]
    assert page.after("Recall (TPR)", 4) == expected
    assert {*TITLES, "score ≥ 0.3", evaluation["warnings"][0]["message"]} <= set(page.texts)
    assert not page.attributes & {"src", "href", "xlink:href"}
    assert "script" not in page.tags


@pytest.mark.parametrize(
    "fields, titles, figure",
    [
        ({"dataset": "iris"}, TITLES, ("Macro F1", "macro_f1")),
        ({"dataset": "diabetes"}, ["Predicted against actual"], ("R²", "r2")),
        ({"y_true": [0, 1, 1], "y_pred": [0, 1, 0]}, TITLES[:1], ("F1", "f1")),
        ({"y_true": [0, 1, 1], "y_score": [-3, 5, -4], "threshold": 0}, TITLES[:3], ("F1", "f1")),
    ],
)
def test_a_report_has_the_plots_that_suit_what_was_judged(report, fields, titles, figure):
    page, evaluation = report(**fields)
    assert page.tags.count("svg") == len(titles)
    assert set(titles) <= set(page.texts)
    assert page.after(figure[0]) == [f"{evaluation['metrics'][figure[1]]:.3f}"]


@pytest.mark.parametrize(
    "validation, words",
    [
        (None, "Five folds were tested, each with a metric learned from the others, because"),
        ({"type": "holdout", "test_fraction": 0.2}, "A random 20% was held out, with seed 0."),
        (
            {"type": "kfold", "folds": 3, "group": "age"},
            "Each of 3 random folds was predicted from the others, with seed 0, and the rows of "
            "one 'age' stayed on one side.",
        ),
        (
            {"type": "time", "column": "age", "from": 60},
            "The rows with 'age' from 60 on were predicted from earlier rows.",
        ),
    ],
)
def test_a_report_names_the_target_and_the_test_method_in_words(report, validation, words):
    page, evaluation = report(
        dataset="diabetes", **({"validation": validation} if validation else {})
    )
    assert f"Regression of progression on {evaluation['n']} test rows." in page.texts
    assert page.after("Test method") == [evaluation["validation_reason"]]
    assert evaluation["validation_reason"].startswith(words)


def test_a_report_has_the_coverage_that_was_reached(report):
    page, evaluation = report(dataset="iris", k=5, coverage=0.9)
    assert page.after("Reached") == [f"{evaluation['coverage']['reached']:.3f}"]


def test_a_large_figure_is_written_out(report):
    page, _ = report(y_true=[0.5, 100_000.5], y_pred=[46_921.5, 53_079.5])
    assert page.after("RMSE") == ["46,921"]
    assert not any("e+0" in text for text in page.texts)


def test_markup_in_labels_stays_text(report):
    labels = ["<script>x</script>", "</svg><img src=x>"]
    page, _ = report(y_true=labels * 2, y_score=[0.9, 0.2, 0.4, 0.5], positive_label=labels[0])
    assert not {"script", "img"} & set(page.tags)
    assert all(page.texts.count(label) >= 3 for label in labels)
