"""Write the tables of docs/warnings.md from the list of codes. `make openapi` runs this."""

from pathlib import Path

from nearkin.schemas.codes import ERRORS, STATUSES, WARNINGS_BY_TOPIC

PAGE = Path(__file__).parents[1] / "docs" / "warnings.md"
MARK = "<!-- `make openapi` writes the rest from service/nearkin/schemas/codes.toml. -->"


def page() -> str:
    lines = [PAGE.read_text("utf-8").partition(MARK)[0] + MARK, "", "## Warnings"]
    for topic, warnings in WARNINGS_BY_TOPIC.items():
        lines += ["", f"### {topic}", "", "| Code | Meaning |", "|---|---|"]
        lines += [f"| `{code}` | {meaning} |" for code, meaning in warnings.items()]
    lines += ["", "## Errors", "", "| Status | Code | Cause |", "|---|---|---|"]
    lines += [f"| {STATUSES[code]} | `{code}` | {meaning} |" for code, meaning in ERRORS.items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
