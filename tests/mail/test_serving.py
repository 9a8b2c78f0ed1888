from types import SimpleNamespace

import pytest

from attacker.oracle.settings import OracleSettings
from attacker.service.settings import ServeSettings
from attacker.service.state import open_service
from attacker.text.edits import apply_edits
from shared.errors import InputError
from tests.mail.samples import assert_only_text_changed
from tests.mail.test_commands import as_mail, by_raw_words


def request(text):
    aims = {"label": "spam", "target_label": None, "max_seconds": 600}
    return SimpleNamespace(text=text, max_queries=6, attacks=["splitting", "markup"], **aims)


def test_the_service_takes_and_gives_whole_mails(oracle):
    oracle.answer, raw = by_raw_words, as_mail(2, "claim your prize")
    with open_service(OracleSettings(url=oracle.url, mail="raw"), None, ServeSettings()) as service:
        (tasks,) = service.submit([request(raw)])
        for row in (task.result.result() for task in tasks):
            assert apply_edits(raw, row.edits) == row.rewrite in oracle.received
            assert_only_text_changed(raw, row.rewrite, markup=row.attack == "markup")
        with pytest.raises(InputError, match="Latin-1"):
            service.submit([request("Subject: приз\n\n")])
