"""The options that say how data is read, written once for `dancin` and `dancin-oracle`."""

import dataclasses
import functools
import inspect
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from shared.data import load_messages
from shared.data.labels import NO_COLUMN
from shared.data.reading import LabelSource, Unit, UnusedColumnError
from shared.errors import InputError
from shared.messages import Message

logger = logging.getLogger(__name__)


class Group:
    """A dataclass of options. `with_groups` spreads its fields over a command."""


def _data(flag: str, help: str, **more: Any) -> Any:
    return Option(flag, help=help, rich_help_panel="Data", **more)


@dataclass(frozen=True)
class DataOptions(Group):
    """Each field is the argument of `load_messages` that has its name."""

    text_column: Annotated[
        str | None,
        _data("--text-column", "The column of texts, by name or number. A,B joins two."),
    ] = None
    label_column: Annotated[
        str | None,
        _data("--label-column", "The column or mail header of labels. none reads no labels."),
    ] = None
    encoding: Annotated[
        str | None, _data("--encoding", "The files' encoding, such as cp1251. Default: detected.")
    ] = None
    label_from: Annotated[
        LabelSource | None, _data("--label-from", "Label each file by its folder or its own name.")
    ] = None
    one_per: Annotated[
        Unit | None,
        _data("--one-per", "Take each line of a text file as it stands, or each file whole."),
    ] = None
    pick_label: Annotated[
        str | None,
        _data(
            "--pick-label",
            "Where messages have several labels: this one against the rest, or any, or first.",
            metavar="LABEL",
        ),
    ] = None
    rename_label: Annotated[
        list[str] | None,
        _data(
            "--rename-label",
            "Rename or merge the data's labels, as in 1=spam or '*_ham=ham'. Repeatable.",
            metavar="OLD=NEW",
        ),
    ] = None
    keep_case: Annotated[
        bool | None, _data("--keep-case", "Don't put the data's labels in lower case.")
    ] = None

    def read(self, source: str, *, raw_mail: bool = False) -> list[Message]:
        """The messages of `--data`. With `raw_mail`, each text is a whole mail."""
        return load_messages(source, raw_mail=raw_mail, **vars(self))

    def read_held_out(self, source: str, *, raw_mail: bool = False) -> list[Message]:
        """The messages of `--test-data`, which may have no columns although `--data` has."""
        try:
            return self.read(source, raw_mail=raw_mail)
        except UnusedColumnError:
            logger.warning(
                "%s has no columns, so the column options apply to --data alone.", source
            )
            plain = dataclasses.replace(self, text_column=None, label_column=None)
            return plain.read(source, raw_mail=raw_mail)

    def read_unlabelled(self, source: str) -> list[Message]:
        """The texts of `--corpus`, which need not have the columns of `--data`."""
        read = functools.partial(
            load_messages, source, label_column=NO_COLUMN, encoding=self.encoding
        )
        try:
            return read(text_column=self.text_column)
        except InputError:
            if self.text_column is None:
                raise
            return read()

    def arguments(self) -> list[str]:
        """The words of a command line that give these options."""
        words: list[str] = []
        for name, given in vars(self).items():
            flag = f"--{name.replace('_', '-')}"
            for value in given if isinstance(given, list) else [given]:
                if value:
                    words += [flag] if value is True else [flag, value]
        return words


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of each `Group` that it takes, and hand it the groups."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        kind = parameter.annotation
        if isinstance(kind, type) and issubclass(kind, Group):
            groups[name] = kind
            parameters += inspect.signature(kind).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def call(**values: Any) -> None:
        for name, kind in groups.items():
            fields = {field.name: values.pop(field.name) for field in dataclasses.fields(kind)}
            values[name] = kind(**fields)
        command(**values)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    call.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call
