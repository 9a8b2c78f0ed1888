import pytest

from attacker.sweep.grid import read_grid
from shared.errors import InputError

GRID = """
seeds = [0, 1]
[settings]
preset = "paper"
paper.epochs = 4
[variants.plain]
[variants."../REGS"]
paper = { step_rewards = true, epochs = 2 }
[grid]
paper.adversarial_weight = [0.5, 0.8]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_cells_are_variants_times_grid_times_seeds(tmp_path, encoding):
    (path := tmp_path / "grid.toml").write_text(GRID, encoding, newline="\r\n")
    cells = read_grid(path).cells()
    assert [
        (s.paper.step_rewards, s.paper.epochs, s.paper.adversarial_weight, s.seed)
        for s in (cell.settings for cell in cells)
    ] == [
        (regs, epochs, weight, seed)
        for regs, epochs in [(False, 4), (True, 2)]
        for weight in (0.5, 0.8)
        for seed in (0, 1)
    ]
    assert cells[0].name == cells[1].name == "plain paper.adversarial_weight=0.5"
    assert cells[-1].folder.startswith("regs-paper.adversarial_weight=0.8-")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("seeds = [", "not a TOML file"),
        ("seed = 1", "seed: Extra inputs"),
        ("seeds = []", "at least 1"),
        ("seeds = [1, 1]", "listed twice"),
        ("seeds = [-1]", "seed"),
        ("version = 2", "Upgrade"),
        ("[grid]\nseed = [1, 2]", "Seeds go at the top"),
        ("[grid]\npaper.epochs = 3", "needs a list"),
        ("[grid]\npaper.epoch = [3]", "Did you mean: paper.epochs"),
        ("[grid]\npaper.adversarial_weight = [0.5, 2]", "less than or equal to 1"),
        ("[grid]\njudge = ['a']\n[variants.b]\njudge = 'b'", "both in"),
        (f"seeds = {[*range(200)]}\n[grid]\npaper.epochs = {[*range(1, 200)]}", "limit is 10,000"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_grid_names_its_file_and_cause(tmp_path, content, cause):
    (path := tmp_path / "grid.toml").write_text(content)
    with pytest.raises(InputError, match=cause) as error:
        read_grid(path)
    assert str(path) in str(error.value)
