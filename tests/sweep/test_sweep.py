import csv
import json
import re
import socket
from pathlib import Path

import pytest
from typer.testing import CliRunner

from attacker.cli.app import app
from attacker.core.settings import flatten
from attacker.oracle.settings import OracleSettings
from attacker.sweep import running
from attacker.sweep.grid import Grid, read_grid
from attacker.sweep.running import run_sweep
from attacker.sweep.table import describe_failures, first_failures
from shared.errors import InputError
from shared.messages import Message
from tests.oracle.fakes import FakeOracle, spam_scores
from tests.paper.toy import TINY, texts
from tests.servers import serve_app

MESSAGES = [Message(text, "spam") for text in texts(100, "prize", 1)]
SETTINGS = {"preset": "paper", "paper": TINY.model_dump(exclude_defaults=True)}
GRID = Grid(
    seeds=(0, 1),
    test_messages=5,
    max_queries=4,
    settings=SETTINGS,
    grid={"paper.adversarial_weight": [0.5, 0.9]},
)


@pytest.fixture
def served():
    fake = FakeOracle(lambda text: spam_scores(text.replace("offer", "order")))
    with serve_app(fake) as url:
        yield fake, OracleSettings(url=f"{url}/score")


def sweep(oracle, folder, budget=800, grid=GRID, **options):
    return run_sweep(grid, oracle, MESSAGES, folder, budget, **{"jobs": 1} | options, device="cpu")


def figures(rows):
    return [row.figures() for row in rows]


def test_cells_share_an_autoencoder_and_a_budget_and_end_in_a_table_and_a_plot(served, tmp_path):
    fake, oracle = served
    rows = sweep(oracle, tmp_path)
    assert 4 * 180 < len(fake.received) <= 800
    autoencoders = [path.read_bytes() for path in tmp_path.glob("cells/*/autoencoder.pt")]
    assert (len(autoencoders), len(set(autoencoders))) == (4, 1)
    table = [*csv.DictReader((tmp_path / "table.csv").read_text().splitlines())]
    assert [line["settings"] for line in table] == [
        f"paper.adversarial_weight={weight}" for weight in (0.5, 0.9)
    ]
    for line, row in zip(table, rows, strict=True):
        statuses = [result.status for each in row.outcomes for result in each.results]
        assert (line["seeds"], line["tested"], line["training_queries"]) == ("2", "10", "180.0")
        assert float(line["flip_rate"]) == pytest.approx(statuses.count("flipped") / 10)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_it_resumes_without_paying_twice_and_a_larger_budget_continues(served, tmp_path):
    fake, oracle = served
    grid = GRID.model_copy(update={"seeds": (0,)})
    expected = figures(sweep(oracle, tmp_path / "whole", 400, grid))
    cost = len(fake.received)

    def interrupt(stage, done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep(oracle, tmp_path / "cut", 400, grid, progress=interrupt)
    assert cost < len(fake.received) < 2 * cost
    for _ in range(2):
        assert figures(sweep(oracle, tmp_path / "cut", 400, grid)) == expected
        assert len(fake.received) == 2 * cost
    longer = figures(sweep(oracle, tmp_path / "cut", 600, grid))
    assert longer[0]["training_queries"] > expected[0]["training_queries"]
    assert longer[0]["tested"] == 5
    assert len(fake.received) - cost <= 600


def test_changing_the_grid_never_overruns_the_budget(served, tmp_path):
    fake, oracle = served
    one, other, both = (
        GRID.model_copy(update={"grid": {}, "seeds": seeds}) for seeds in [(0,), (1,), (0, 1)]
    )
    sweep(oracle, tmp_path, 250, one)
    for grid in (other, both):
        with pytest.raises(InputError, match="Raise --budget to at least"):
            sweep(oracle, tmp_path, 250, grid)
    sweep(oracle, tmp_path, 400, other)
    assert 350 < len(fake.received) <= 400


def test_bad_input_is_refused_before_any_query(served, tmp_path, monkeypatch):
    fake, oracle = served
    with pytest.raises(InputError, match="at least 480"):
        sweep(oracle, tmp_path / "a", 479)
    with pytest.raises(InputError, match="holds other files"):
        sweep(oracle, tmp_path)
    with pytest.raises(InputError, match="too few distinct"):
        sweep(oracle, tmp_path / "a", held_out=MESSAGES)
    monkeypatch.setattr(running, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler"):
            sweep(oracle, tmp_path / "a", dask=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
    assert not fake.received


def test_the_rate_limit_is_divided_among_the_workers():
    oracle = running._divided(OracleSettings(url="http://127.0.0.1/", rate=10, concurrency=8), 4)
    assert (oracle.rate, oracle.concurrency) == (2.5, 2)


def test_failures_are_listed_with_their_first_epoch():
    log = [{"epoch": 1}, {"epoch": 2, "failures": ["a"]}, {"epoch": 3, "failures": ["a", "b"]}]
    runs = [first_failures(log), {}, {"a": 4}]
    assert describe_failures(runs) == "a at epoch 2.0, 4.0; b at epoch 3.0"


def test_the_documented_grid_is_valid(tmp_path):
    page = (Path(__file__).parents[2] / "docs/sweep.md").read_text()
    (path := tmp_path / "grid.toml").write_text(re.search("```toml\n(.*?)```", page, re.S)[1])
    assert len(read_grid(path).cells()) == 12


@pytest.mark.slow
def test_the_command_runs_cells_in_local_processes(served, tmp_path):
    fake, oracle = served
    lines = [f"{name} = {json.dumps(value)}" for name, value in flatten(SETTINGS).items()]
    head = ["test_messages = 3", "[variants.'[red]=x']", "[variants.plain]", "[settings]"]
    (grid := tmp_path / "grid.toml").write_text("\n".join([*head, *lines]))
    (data := tmp_path / "spam.txt").write_text("\n".join(m.text for m in MESSAGES))
    options = {"oracle": oracle.url, "data": data, "run": tmp_path / "sweep", "budget": 300}
    arguments = [f"--{name}={value}" for name, value in options.items()]
    result = CliRunner().invoke(app, ["sweep", str(grid), *arguments, "--jobs=2", "--device=cpu"])
    assert result.exit_code == 0, result.output
    assert re.search(r"\[red\]=x +[\d.]+% of 3 +120", result.output)
    assert 240 < len(fake.received) <= 300


@pytest.mark.slow
def test_a_dask_cluster_of_two_workers_runs_the_cells(served, tmp_path):
    distributed = pytest.importorskip("distributed")
    fake, oracle = served
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        rows = sweep(oracle, tmp_path, dask=cluster.scheduler_address)
        tasks = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(tasks) == 2
    assert min(tasks.values()) >= 1
    assert [(row["tested"], row["training_queries"]) for row in figures(rows)] == [(10, 180)] * 2
    assert len(fake.received) <= 800
