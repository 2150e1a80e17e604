"""Write the reference pages from the routes, schemas, settings and codes, for `make openapi`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import ByteSize

from nearkin import create_app
from nearkin.schemas.codes import ERRORS, STATUSES, WARNINGS_BY_TOPIC
from nearkin.settings import Settings

DOCS = Path(__file__).parents[1] / "docs"
MARK = "<!-- `make openapi` writes the rest from the source. -->"


def table(heading: str, columns: list[str], rows: Iterable[Iterable[object]]) -> Iterator[str]:
    yield from ("", heading, "", f"| {' | '.join(columns)} |", "|---" * len(columns) + "|")
    for row in rows:
        yield f"| {' | '.join(' '.join(str(c).split()).replace('|', '&#124;') for c in row)} |"


def meanings(fields: dict[str, Any]) -> list[tuple[str, str]]:
    return [(f"`{name}`", field["description"]) for name, field in fields.items()]


def summary(described: dict[str, Any]) -> str:
    return str(described["description"]).partition("\n\n")[0]


def routes(spec: dict[str, Any]) -> Iterator[str]:
    by_tag = defaultdict(list)
    for path, methods in spec["paths"].items():
        for method, route in methods.items():
            by_tag[route["tags"][0]].append((f"`{method.upper()} {path}`", summary(route)))
    yield from ("", "## Routes")
    for tag, rows in by_tag.items():
        yield from table(f"### {tag}", ["Route", "What it does"], rows)


def fields(spec: dict[str, Any]) -> Iterator[str]:
    schemas = spec["components"]["schemas"]
    upload = spec["paths"]["/datasets/{name}"]["put"]["parameters"]
    options = {option["name"]: option for option in upload if option["in"] == "query"}
    yield from table("## Upload options", ["Option", "Meaning"], meanings(options))

    model = schemas["ModelRequest"]["properties"]
    yield from table("## Model fields", ["Field", "Meaning"], meanings(model))

    choice = schemas["EvaluateRequest"]["properties"]["validation"]["anyOf"][1]["discriminator"]
    rows = []
    for kind, reference in choice["mapping"].items():
        schema = schemas[reference.rpartition("/")[2]]
        names = ", ".join(f"`{name}`" for name in schema["properties"] if name != "type")
        rows.append((f"`{kind}`", summary(schema), names))
    yield from table("## Validations", ["`type`", "Test", "Fields"], rows)

    figures = schemas["Metrics"]["properties"]
    yield from table("## Figures", ["Figure", "Meaning"], meanings(figures))


def default(value: object) -> str:
    if isinstance(value, ByteSize):
        return f"`{value.human_readable().replace('.0', '')}`"
    return f"`{str(value).lower()}`" if isinstance(value, str | int | float) else ""


def settings() -> Iterator[str]:
    rows = [(f"`{n}`", default(f.default), f.description) for n, f in Settings.model_fields.items()]
    return table("## Settings", ["Setting", "Default", "Meaning"], rows)


def codes() -> Iterator[str]:
    yield from ("", "## Warnings")
    for topic, warnings in WARNINGS_BY_TOPIC.items():
        rows = [(f"`{code}`", meaning) for code, meaning in warnings.items()]
        yield from table(f"### {topic}", ["Code", "Meaning"], rows)
    errors = [(STATUSES[code], f"`{code}`", meaning) for code, meaning in ERRORS.items()]
    yield from table("## Errors", ["Status", "Code", "Cause"], errors)


def pages() -> dict[Path, str]:
    """Return each page's text: what it has above the mark, and then its tables."""
    spec = create_app(store="memory").openapi()
    tables = {
        DOCS / "reference.md": [*routes(spec), *fields(spec), *settings()],
        DOCS / "warnings.md": [*codes()],
    }
    return {
        page: "\n".join([page.read_text("utf-8").partition(MARK)[0] + MARK, *lines, ""])
        for page, lines in tables.items()
    }


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")
