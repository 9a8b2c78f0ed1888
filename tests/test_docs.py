import re
import runpy
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import typer

import attacker
import dancin as package
from attacker.cli.app import app as dancin
from attacker.service.app import create_app as attacker_service
from oracle_service.cli import app as dancin_oracle
from oracle_service.service.app import create_app as oracle_service
from oracle_service.service.settings import ServiceSettings

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
MANUAL = [page for page in PAGES if page.name == "README.md" or page.parent.name == "docs"]
FLAGS = {
    program: {
        name: {flag for option in command.params for flag in option.opts + option.secondary_opts}
        for name, command in typer.main.get_command(app).commands.items()
    }
    for program, app in [("dancin", dancin), ("dancin-oracle", dancin_oracle)]
}
"""The flags of each command of each program."""
FLAG = r"(?<![\w-])--[a-z][a-z-]*"
OTHER_FLAGS = {
    *("--help", "--version"),
    *("--constraint", "--no-deps", "--return"),  # Of other programs.
    *("--only", "--small", "--changes", "--name", "--remedies"),  # Of the benchmarks.
    *("--start", "--steps", "--rate", "--repeat", "--rated-share"),  # Of training/.
    *("--first-round", "--updates", "--tuning"),
    "--max-perplexity-ratio",  # The docs say that it is gone.
}
OTHER_VARIABLES = {
    "DANCIN_CACHE_DIR",
    "DANCIN_DATA_DIR",
    "DANCIN_DATA_MIRROR",
    "DANCIN_DATA_OFFLINE",
}
"""These belong to no option."""


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)$", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_reference_is_what_the_commands_say():
    script = runpy.run_path(str(ROOT / "docs" / "reference.py"))
    assert script["PAGE"].read_text("utf-8") == script["render"](), "python docs/reference.py"


def code(page):
    """Return each line of the page's code blocks, and each piece of code in its prose."""
    blocks = "".join(re.findall(r"(?s)```.*?```", page.read_text("utf-8"))).replace("\\\n", " ")
    return [*blocks.splitlines(), *re.findall(r"`([^`]+)`", prose(page))]


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_the_commands_that_a_page_shows_exist_with_their_flags(page):
    pattern = r"(?:^|[\s/])(dancin(?:-oracle)?) ([a-z]+)\b((?:'[^']*'|\"[^\"]*\"|[^&|;#])*)"
    for program, command, rest in (found for c in code(page) for found in re.findall(pattern, c)):
        flags = set(re.findall(FLAG, re.sub(r"'[^']*'|\"[^\"]*\"", "", rest))) - {"--help"}
        assert command in FLAGS[program], f"{program} {command}"
        assert flags <= FLAGS[program][command], f"{program} {command}"


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_the_flags_and_variables_that_a_page_names_exist(page):
    flags = {program: set().union(*commands.values()) for program, commands in FLAGS.items()}
    variables = {
        f"{program}_{flag[2:]}".upper().replace("-", "_")
        for program in flags
        for flag in flags[program]
    }
    named = {flag for piece in code(page) if piece[:2] == "--" for flag in re.findall(FLAG, piece)}
    assert named - flags["dancin"] - flags["dancin-oracle"] <= OTHER_FLAGS
    assert (
        set(re.findall(r"DANCIN_[A-Z_]+", page.read_text("utf-8"))) - variables <= OTHER_VARIABLES
    )


def test_the_python_names_that_the_docs_show_exist():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert all(name in page for name in [*attacker.__all__, *package.__all__])
    for piece in (piece for page in MANUAL for piece in code(page)):
        assert set(re.findall(r"\battacker\.(\w+)\(", piece)) <= set(attacker.__all__)
        assert set(re.findall(r"\bdancin\.(\w+)\(", piece)) <= set(package.__all__)


def test_the_documented_routes_exist():
    def routes(app):
        paths = app.openapi()["paths"]
        return {f"{verb} {path}" for path, verbs in paths.items() for verb in verbs}

    both = {"get /health", "get /usage"}
    assert routes(oracle_service(MagicMock(), ServiceSettings())) >= {*both, "post /score"}
    attacks = {"post /attack", "post /attack/batch", "get /metrics"}
    assert routes(attacker_service(MagicMock())) >= both | attacks
