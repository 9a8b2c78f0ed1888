"""Random edits of any mail show to a reader as they were meant, and change nothing else."""

import os
from pathlib import Path
from random import Random

import pytest

from attacker.mail import Mail, marks
from attacker.text.edits import Edit, apply_edits
from attacker.text.protection import ProtectedSpans
from shared.data import load_messages
from shared.disguises import FAMILIES, word_spans
from tests.mail.samples import SAMPLES, assert_only_text_changed

WORDS = ["meeting", "naïve", "a<b", "R&D", "x=3D", "“so”", "会議", "From", "--", "=?utf-8?"]
EVERY = 10


def random_edits(mail, rng):
    """Disguises, new phrases, deletions and insertions, none of them in a protected span."""
    text, edits, position = mail.text, [], 0
    protected, spans = ProtectedSpans(text), word_spans(text)
    disguises = [each for family in FAMILIES.values() for each in family.disguises]
    for n in sorted(rng.sample(range(len(spans)), min(len(spans), 25))):
        (start, end), kind = spans[n], rng.random()
        new = rng.choice(disguises).change(text[start:end], rng)
        if kind < 0.2:
            end = spans[min(n + 3, len(spans) - 1)][1]
            new = " ".join(rng.sample(WORDS + text[start:end].split(), 3))
        elif kind < 0.3:
            end, new = start, " ".join(rng.choices(WORDS[:1] * 20 + WORDS, k=3)) + " "
        if start >= position and start != mail.body_start and not protected.covers(start, end):
            edits.append(Edit(start, end, text[start:end], new))
            position = end + 1
    for at in (mail.body_start, len(text)):
        edits.append(Edit(at, at, "", "\n" + "see you at lunch " * rng.choice([1, 90]) + "\n"))
    return sorted(edits, key=lambda edit: (edit.start, edit.end))


def random_markup(mail, rng):
    text, end = mail.text, len(mail.text)
    protected = ProtectedSpans(text)
    edits = [
        Edit(s, e, text[s:e], text[s] + rng.choice(marks.ALL[:3]) + text[s + 1 : e])
        for s, e in word_spans(text)[:25]
        if e - s > 1 and not protected.covers(s, e)
    ]
    recode = marks.recoding(rng.choice(["base64", "quoted-printable"]))
    return [*edits, Edit(end, end, "", marks.hiding("see you <soon>")), Edit(end, end, "", recode)]


def check(raw, seed):
    """Returns how many edits were offered, and how many were written."""
    mail, rng = Mail(raw), Random(seed)
    assert mail.write(()) == raw
    edits = mail.fitting(offered := random_edits(mail, rng))
    rewrite = apply_edits(raw, mail.raw_edits(edits))
    assert_only_text_changed(raw, rewrite)
    read, meant = Mail(rewrite), apply_edits(mail.text, edits)
    # Added words may make a stub the alternative that stands for the mail.
    texts = [read.text, *(f"{read.text[: read.body_start]}{part.text}" for part in read.parts)]
    assert meant.split() in map(str.split, texts)

    rewrite = mail.write(mail.fitting(random_markup(mail, rng)))
    assert_only_text_changed(raw, rewrite, markup=True)
    assert Mail(rewrite).text == mail.text
    return len(offered), len(edits)


@pytest.mark.parametrize("name", SAMPLES)
def test_every_build_of_mail(name):
    written = [check(SAMPLES[name], seed)[1] for seed in range(6)]
    assert sum(written) >= 3


def test_a_mail_that_is_cut_off_anywhere_is_still_read_and_written():
    raw, rng = SAMPLES["CRLF"], Random(0)
    for end in range(0, len(raw), 13):
        mail = Mail(raw[:end])
        for edits in (random_edits(mail, rng), random_markup(mail, rng)):
            assert mail.write(mail.fitting(edits)).startswith(raw[: min(end, 52)])


def test_the_spamassassin_corpus():
    folder = Path(os.environ.get("DANCIN_DATA_DIR", "missing"), "spamassassin")
    if not folder.is_dir():
        pytest.skip("The SpamAssassin corpus is not under DANCIN_DATA_DIR.")
    messages = load_messages(folder / "spam.tar.bz2", raw_mail=True)[::EVERY]
    counts = [check(message.text, message.id) for message in messages]
    assert sum(written for _, written in counts) > 0.6 * sum(offered for offered, _ in counts)
