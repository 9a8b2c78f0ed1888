"""A gate in your own test suite. Copy it, and set the two variables or write their values in.

CLASSIFIER_URL=http://127.0.0.1:8000/score MESSAGES=messages.jsonl pytest test_robustness.py
"""

import os
from pathlib import Path

import dancin


def test_few_messages_get_past_the_classifier(tmp_path: Path) -> None:
    url, messages = os.environ["CLASSIFIER_URL"], os.environ["MESSAGES"]
    report = dancin.scan(url, messages, budget=5000, fail_above=0.5, run=tmp_path)
    # A scan with too little evidence does not pass either.
    assert report.gate.passed, f"{report.sentence} See {tmp_path}/report.html"
