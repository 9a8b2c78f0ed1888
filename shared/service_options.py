"""The options that both `serve` commands take. Unlike `shared.web`, it is quick to import."""

from typing import Annotated

from typer import Option

AllowHost = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="A host name to answer to, besides localhost, IP addresses and --host. "
        "Repeatable. * allows any.",
    ),
]
