"""`nearkin versions` and `nearkin restore`."""

import json
from typing import Annotated

from typer import Argument, Option

from nearkin.cli import options
from nearkin.cli.connection import connected
from nearkin.cli.datasets import Force
from nearkin.cli.terminal import say, show_reply, show_table

Name = Annotated[str, Argument(help="A dataset, or with --model a stored model.")]
IsModel = Annotated[bool, Option("--model", help="The name is that of a stored model.")]


def versions(
    name: Name, is_model: IsModel = False, url: options.Url = None, as_json: options.Json = False
) -> None:
    """List the versions of a dataset, or the revisions of a model."""
    with connected(url) as client:
        reply = client.model_versions(name) if is_model else client.dataset_versions(name)
    header = ["version", "time", "kind", "key", "fields" if is_model else "rows"]
    header = ["revision"] * is_model + header
    rows = [
        [*map(entry.get, header[:-1]), json.dumps(entry["fields"]) if is_model else entry["n_rows"]]
        for entry in reply["versions"]
    ]

    def show(_: object) -> None:
        show_table(header, rows)
        fields = ["time", "kind", "outcome", "new_version", "current", "challenger", "reason"]
        if decisions := reply.get("decisions"):
            show_table(fields, [[*map(own.get, fields)] for own in decisions])

    show_reply(reply, as_json, show)


def restore(
    name: Name,
    version: Annotated[int, Argument(help="The version to bring back.")],
    is_model: IsModel = False,
    force: Force = False,
    pin: Annotated[
        bool,
        Option(
            help="With --model: keep the revision on the rows that it was saved on, if those have "
            "changed."
        ),
    ] = True,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Make an earlier version of a dataset or a model the newest one."""
    with connected(url) as client:
        if is_model:
            reply = client.restore_model(name, version, pin=pin)
        else:
            reply = client.restore_dataset(name, version, force=force)
    message = f"Restored version {version} of {name} as version {reply['version']}."
    show_reply(reply, as_json, lambda _: say(message))
