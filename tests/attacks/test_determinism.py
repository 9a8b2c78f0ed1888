"""A scan depends on its seed alone, since resuming runs the search again against the log."""

import os
import subprocess
import sys
from pathlib import Path

from attacker.core.goals import Job
from attacker.core.scoring import Goal
from attacker.store.log import LOG_FILE
from shared.messages import Message
from tests.attacks.test_attacks import BANNED, TOPICS, topics
from tests.attacks.toys import (
    SPAM,
    SPAMS,
    LabelOracle,
    count_words,
    jobs_of,
    scan,
    texts_with,
    two_classes,
)
from tests.engine.toys import ToyOracle

HEADERS = "Subject: hello\nMIME-Version: 1.0\nContent-Type: text/html; charset=utf-8\n\n"


def stubborn(text):
    """Move the score but never flip, so that the second survey and `combined` run too."""
    return two_classes(1 + count_words(text)["spam"])


def run_scans(folder, seed):
    jobs = [job for name in TOPICS for job in jobs_of(texts_with(TOPICS[name], 3), Goal(name))]
    honest = [Message(text, name) for name in TOPICS for text in texts_with(TOPICS[name], 9, 1)]
    texts = [*SPAMS, *(f"{text} prize" for text in BANNED.values())]
    for kind in (ToyOracle, LabelOracle):
        scan(folder / f"spam-{kind.__name__}", kind(count_words, 600), texts, seed=seed)
        options = {"jobs": jobs, "honest": honest, "seed": seed, "dilute": True}
        scan(folder / f"topics-{kind.__name__}", kind(topics), **options)
    mails = [Job.of(f"{HEADERS}<p>{text}</p>", SPAM, text, None, True) for text in SPAMS[:4]]
    scan(folder / "mails", ToyOracle(stubborn), jobs=mails, seed=seed)


def logs(folder, seed, hash_seed):
    """Return the log of each scan, made in a process of its own."""
    command = [sys.executable, "-m", __name__, str(folder), str(seed)]
    environment = os.environ | {"PYTHONHASHSEED": str(hash_seed)}
    subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], check=True)
    return [path.read_bytes() for path in sorted(folder.glob(f"*/{LOG_FILE}"))]


def test_the_queries_depend_on_the_seed_and_not_on_the_hash_seed(tmp_path):
    first = logs(tmp_path / "a", seed=0, hash_seed=1)
    assert len(first) == 5
    for part in (b'"second"', b'"combined"', b'"markup"'):
        assert part in b"".join(first)
    assert logs(tmp_path / "b", seed=0, hash_seed=2) == first
    assert {*logs(tmp_path / "c", seed=1, hash_seed=1)}.isdisjoint(first)


if __name__ == "__main__":
    run_scans(Path(sys.argv[1]), int(sys.argv[2]))
