"""The real oracle in its own process, for benchmarks that measure the attacker around it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from attacker.demo.oracle_process import serving_oracle, train_oracle
from attacker.demo.scenario import Scenario, make_scenario


@contextmanager
def demo_oracle(data: str, messages: int) -> Iterator[tuple[str, Scenario, Path]]:
    """The demo's oracle: its scoring URL, the messages that it never saw, and a scratch folder."""
    scenario = make_scenario(data, messages, seed=0)
    with TemporaryDirectory() as folder:
        model = Path(folder, "oracle.joblib")
        train_oracle(scenario.oracle, model, scenario.oracle_preset)
        with serving_oracle(model) as url:
            yield url, scenario, Path(folder)
