"""`nearkin serve`."""

from typing import Annotated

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

    from nearkin.app import create_app
    from nearkin.errors import ServiceError
    from nearkin.settings import Settings

    flags = {"host": host, "port": port, "samples": samples or None, "store": store}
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
    uvicorn.run(app, host=settings.host, port=settings.port, access_log=False)
