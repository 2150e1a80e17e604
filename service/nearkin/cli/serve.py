"""`nearkin serve`."""

import gc
import ipaddress
import os
import sys
import tempfile
from typing import TYPE_CHECKING, Annotated

import typer

from nearkin.cli.options import given

if TYPE_CHECKING:
    from fastapi import FastAPI

    from nearkin.settings import Settings


def serve(
    host: Annotated[str | None, typer.Option(help="The address. [default: 127.0.0.1]")] = None,
    port: Annotated[int | None, typer.Option(help="The port. [default: 8000]")] = None,
    samples: Annotated[bool, typer.Option("--samples", help="Add the sample datasets.")] = False,
    store: Annotated[
        str | None,
        typer.Option(help="A SQLAlchemy URL, or `memory`. [default: a file in your data folder]"),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(help="Processes that share the port and the store. [default: 1]")
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(help="A Dask scheduler that holds large datasets, as tcp://…")
    ] = None,
    no_auth: Annotated[
        bool, typer.Option("--no-auth", help="Listen beyond loopback even without a key.")
    ] = False,
) -> None:
    """Run the server. Every setting is also a variable NEARKIN_<NAME>."""
    from pydantic import ValidationError

    from nearkin.errors import ServiceError
    from nearkin.settings import Settings
    from nearkin.store.keys import parse_keys, read_content

    flags = given(host=host, port=port, samples=samples or None, store=store)
    flags |= given(workers=workers, cluster=cluster, no_auth=no_auth or None)
    try:
        settings = Settings(**flags)
        _refuse_open_door(settings)
        if settings.keys_file:  # A running server would only log that the file is broken.
            parse_keys(read_content(settings.keys_file), settings.keys_file)
        app = _app(settings)
    except ValidationError as error:
        for fault in error.errors():
            typer.echo(f"The setting `{fault['loc'][0]}` is wrong: {fault['msg']}.", err=True)
        raise typer.Exit(2) from None
    except ServiceError as error:
        typer.echo(str(error), err=True)
        raise typer.Exit(1) from None
    from nearkin.cli.listen import listen, listen_in_workers

    if settings.workers == 1:
        listen(app, settings)
        return
    app.state.runner.close()  # This app was only built to check the settings and the store.
    flags["memory_budget"] = max(settings.memory_budget // settings.workers, 1)
    os.environ.update({f"NEARKIN_{name.upper()}": str(value) for name, value in flags.items()})
    with tempfile.TemporaryDirectory(prefix="nearkin-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        listen_in_workers(_app, settings)


def _refuse_open_door(settings: "Settings") -> None:
    try:
        is_loopback = ipaddress.ip_address(settings.host).is_loopback
    except ValueError:
        is_loopback = settings.host.lower() == "localhost"
    if not (is_loopback or settings.api_key or settings.keys_file or settings.no_auth):
        typer.echo(
            f"No key is set, so anyone who can reach {settings.host!r} could read, change and "
            "delete every dataset. Set NEARKIN_API_KEY or NEARKIN_KEYS_FILE, or pass --no-auth if "
            "something else guards the port.",
            err=True,
        )
        raise typer.Exit(2)


def _app(settings: "Settings | None" = None) -> "FastAPI":
    """Set this process up for serving, and return its app."""
    # Importing makes many objects and keeps them, so frequent garbage collection would be wasted.
    usual = gc.get_threshold()
    gc.set_threshold(1_000_000)
    from nearkin.operations.compiling import start_compiler

    compiler = start_compiler()  # It works while this process imports the rest.

    from nearkin.api.monitoring.logs import log_as_json
    from nearkin.api.state.allocator import share_one_heap
    from nearkin.app import create_app
    from nearkin.core.blas import one_blas_thread

    log_as_json()
    share_one_heap()
    one_blas_thread.hold()
    # A thread that has finished a kernel waits this long for the GIL. The default is 5 ms.
    sys.setswitchinterval(0.001)
    app = create_app(settings)
    app.state.runner.own_process(compiler)
    gc.freeze()
    gc.set_threshold(*usual)
    return app
