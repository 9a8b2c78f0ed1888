"""The Compose files, as Compose itself reads them, and the Dockerfiles' promises."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from functools import cache
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from shared.terminal import exit_codes
from shared.web import host_names
from tests.packaging.replay import instructions
from tests.packaging.tools import ROOT, run


@cache
def compose_command():
    for command in ("docker compose", "docker-compose"):
        found = subprocess.run(f"{command} version", shell=True, capture_output=True, text=True)
        if found.returncode == 0 and not re.search(r"version v?1\.", found.stdout):
            return command.split()
    return None


@pytest.fixture
def config(tmp_path):
    """Reads copies of the files, so that a developer's own .env plays no part."""
    if compose_command() is None:
        pytest.skip("needs Docker Compose 2")

    def read(*overlays, env=None, shell=()):
        arguments = []
        for name in ("docker-compose.yml", *overlays):
            arguments += ["-f", shutil.copy(ROOT / name, tmp_path)]
        if env:
            (tmp_path / ".env").write_text(env)
        command = [*compose_command(), *arguments, "config", "--format", "json"]
        variables = os.environ | dict(shell)
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=variables))["services"]

    return read


def sources(service):
    return {volume["source"] for volume in service["volumes"]}


def test_compose_needs_no_settings_and_keeps_the_sides_apart(config):
    services = config()
    oracle, attacker = services["oracle"], services["attacker"]
    assert attacker["environment"]["DANCIN_ORACLE"] == "http://oracle:8000/score"
    assert host_names("0.0.0.0", [oracle["environment"]["DANCIN_ORACLE_ALLOW_HOST"]])[1] == "oracle"
    assert attacker["depends_on"]["oracle"]["condition"] == "service_healthy"
    for name in ("NO_PROXY", "no_proxy"):
        assert "oracle" in attacker["environment"][name].split(",")
    assert attacker["build"]["args"]["TORCH_BACKEND"] == "cpu"
    assert not sources(oracle) & sources(attacker)
    assert [port["host_ip"] for port in oracle["ports"] + attacker["ports"]] == ["127.0.0.1"] * 2


def test_the_example_env_reaches_the_right_containers(config, tmp_path):
    example = re.sub(r"^#(?=[A-Z_]+=)", "", (ROOT / ".env.example").read_text(), flags=re.M)
    services = config(
        env=f"{example}DANCIN_TRAIN_BUDGET=1\nDANCIN_BUDGET=2\nDANCIN_ORACLE_BUDGET=3"
    )
    oracle, attacker = services["oracle"]["environment"], services["attacker"]["environment"]
    assert attacker["DANCIN_ORACLE"] == "https://classifier.example.com/invocations"
    assert attacker["DANCIN_DATA"] == "/input/export.csv"
    assert (attacker["DANCIN_TRAIN_BUDGET"], attacker["DANCIN_BUDGET"]) == ("1", "2")
    assert oracle["DANCIN_ORACLE_BUDGET"] == "3"
    assert oracle["DANCIN_ORACLE_ALLOW_HOST"] == "oracle,filter.example.com"
    assert attacker["DANCIN_ALLOW_HOST"] == "attacker,dancin.example.com"
    assert "DANCIN_API_KEY" in attacker and "DANCIN_API_KEY" not in oracle
    assert str(tmp_path.parent / "messages") in sources(services["attacker"])


@pytest.mark.parametrize("name", ["DANCIN_ORACLE_API_KEY", "DANCIN_DATA_MIRROR"])
def test_a_setting_of_both_sides_reaches_both_from_the_shell_or_the_file(config, name):
    def values(**given):
        return [service["environment"][name] for service in config(**given).values()]

    assert values() == [None, None]
    assert values(shell={name: "shell"}) == ["shell", "shell"]
    assert values(env=f"{name}=file") == ["file", "file"]
    assert values(env=f"{name}=file", shell={name: "shell"}) == ["shell", "shell"]


def test_an_offline_shell_keeps_both_sides_offline(config):
    for service in config(shell={"DANCIN_DATA_OFFLINE": "yes"}).values():
        assert service["environment"]["DANCIN_DATA_OFFLINE"] == "yes"


def test_the_gpu_overlay_gives_only_the_attacker_a_gpu(config):
    services = config("docker-compose.gpu.yml")
    [device] = services["attacker"]["deploy"]["resources"]["reservations"]["devices"]
    assert device["capabilities"] == ["gpu"]
    assert services["attacker"]["environment"]["DANCIN_DEVICE"] == "cuda"
    assert not any(services["attacker"]["build"]["args"].values())
    assert "deploy" not in services["oracle"]
    assert services["attacker"]["pull_policy"] == "build"
    assert ["ENV", "TORCH_DISABLE_NATIVE_JIT=1"] in instructions("Dockerfile.attacker")


def test_the_gpus_build_and_the_device_can_be_chosen(config):
    env = "TORCH_BACKEND=cu126\nDANCIN_DEVICE=auto"
    attacker = config("docker-compose.gpu.yml", env=env)["attacker"]
    assert attacker["build"]["args"]["TORCH_BACKEND"] == "cu126"
    assert attacker["environment"]["DANCIN_DEVICE"] == "auto"
    assert config(env=env)["attacker"]["build"]["args"]["TORCH_BACKEND"] == "cpu"


def test_a_checkout_on_windows_keeps_each_files_bytes_and_scripts_get_unix_line_ends(tmp_path):
    shutil.copy(ROOT / ".gitattributes", tmp_path)
    files = {"corpus.txt": b"a\nb\n", "mail.eml": b"a\r\nb\r\n", "start.sh": b"a\r\nb\r\n"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    git = "git -c core.autocrlf=true -c core.safecrlf=false"
    run(f"{git} init && {git} add . && {git} checkout-index --all --prefix=out/", tmp_path)
    checked_out = {name: (tmp_path / "out" / name).read_bytes() for name in files}
    assert checked_out == files | {"start.sh": b"a\nb\n"}


@pytest.mark.parametrize("dockerfile", ["Dockerfile.oracle", "Dockerfile.attacker"])
def test_an_image_is_not_root_checks_its_health_and_gets_its_files(dockerfile):
    steps = instructions(dockerfile)
    assert int(dict(steps)["USER"]) > 0
    assert "HEALTHCHECK" in dict(steps)
    sent = (ROOT / ".dockerignore").read_text().splitlines()
    for source in (s for name, words in steps if name == "COPY" for s in words.split()[:-1]):
        assert (ROOT / source).exists()
        assert f"!{source.split('/')[0]}" in sent


def project(path):
    return tomllib.loads((ROOT / path).read_text())["project"]


def test_every_dependency_is_pinned_within_its_range():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pairs = (line.split("==") for line in lines if not line.startswith("#"))
    pins = {canonicalize_name(name): version for name, version in pairs}
    main = project("pyproject.toml")
    extras = [line for extra in main["optional-dependencies"].values() for line in extra]
    for requirement in map(Requirement, main["dependencies"] + extras):
        if requirement.name != "dancin":
            assert pins[canonicalize_name(requirement.name)] in requirement.specifier, requirement
    assert not [version for version in pins.values() if "+" in version]


def imported_by(*packages):
    """Each outside module that their code imports, with the distribution that brings it."""
    code = "\n".join(p.read_text() for name in packages for p in (ROOT / name).rglob("*.py"))
    found = re.findall(r"^\s*(?:import (\w+)[\w. ]*$|from (\w+)[\w.]* import )", code, re.M)
    modules = {"".join(pair) for pair in found} - {*sys.stdlib_module_names, *packages}
    homes = packages_distributions()
    return {module: canonicalize_name(homes[module][0]) for module in modules & {*homes}}


def test_all_that_the_code_imports_is_declared_and_a_missing_extra_is_named(capsys):
    main = project("pyproject.toml")
    extras = main["optional-dependencies"]
    base, generator = (
        {canonicalize_name(Requirement(line).name) for line in lines}
        for lines in (main["dependencies"], extras["generator"])
    )
    for module, home in imported_by("attacker", "dancin", "oracle_service", "shared").items():
        if home not in {*base, "ipython"}:  # That is imported only in a notebook.
            remedy = "[dask]" if home == "distributed" else f"pip install {home}"
            remedy = "[generator]" if home in generator else remedy
            with pytest.raises(SystemExit) as ending, exit_codes():
                raise ModuleNotFoundError(name=module)
            said = capsys.readouterr().err
            assert ending.value.code == 2 and remedy in said, module
