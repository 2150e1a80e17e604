"""`nearkin serve`."""

import logging
import sys
from typing import Annotated, Any

import typer


def serve(
    host: Annotated[str | None, typer.Option(help="The address. [default: 127.0.0.1]")] = None,
    port: Annotated[int | None, typer.Option(help="The port. [default: 8000]")] = None,
    samples: Annotated[bool, typer.Option("--samples", help="Add the sample datasets.")] = False,
    store: Annotated[
        str | None,
        typer.Option(help="A SQLAlchemy URL, or `memory`. [default: a file in your data folder]"),
    ] = None,
) -> None:
    """Run the server. Every setting is also a variable NEARKIN_<NAME>."""
    import uvicorn
    from pydantic import ValidationError

    from nearkin.api.access import is_loopback
    from nearkin.api.logs import log_as_json
    from nearkin.app import create_app
    from nearkin.errors import ServiceError
    from nearkin.settings import Settings

    flags: dict[str, Any] = {"host": host, "port": port, "samples": samples or None, "store": store}
    try:
        settings = Settings(**{name: value for name, value in flags.items() if value is not None})
        app = create_app(settings)
    except ValidationError as error:
        for fault in error.errors():
            typer.echo(f"The setting `{fault['loc'][0]}` is wrong: {fault['msg']}.", err=True)
        raise typer.Exit(2) from None
    except ServiceError as error:
        typer.echo(str(error), err=True)
        raise typer.Exit(1) from None
    log_as_json()
    if not settings.api_key and not is_loopback(settings.host):
        logging.getLogger("nearkin").warning(
            "NO KEY IS SET: anyone who can reach %s can read, change and delete every dataset. "
            "Set NEARKIN_API_KEY.",
            settings.host,
        )
    # A thread that has finished a kernel waits this long for the interpreter, 5 ms by default.
    sys.setswitchinterval(0.001)
    uvicorn.run(
        app,
        host=settings.host,
        port=settings.port,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
    )
