"""Write sheets of the policy's samples for raters, and read their answers back as a round.

    python -m training.samples sheets FOLDER RUN --sources sms
    python -m training.samples collect FOLDER training/ratings/4.jsonl

Raters follow `ratings/RATING.md`, and answer `NAME.txt` in `NAME.answers`.
"""

import json
import random
from pathlib import Path
from string import ascii_lowercase

import regex
import typer

import attacker
from attacker.core.scoring import Goal
from attacker.generators.paraphraser.generator import Paraphraser
from attacker.generators.paraphraser.prompts import Request, can_rewrite, rewritten
from training import data
from training.data import FLAWED

app = typer.Typer()


@app.command()
def sheets(
    folder: Path,
    run: Path,
    sources: str = "*",
    sentences: int = 500,
    parts: int = 2,
    kept: float = 0.4,
    seed: int = 0,
) -> None:
    """Sample a trained run's policy on some files of `sources/`, and keep what the judge likes.

    `kept` is the share that stays of the samples that the judge is sure to reject.
    """
    generator = attacker.load(run).models[0]
    assert isinstance(generator, Paraphraser)
    surrogate, rng = generator.surrogate, random.Random(seed)
    requests = []
    usable = [each for each in data.source_sentences(sources) if can_rewrite(each[0])]
    for sentence, form in rng.sample(usable, sentences):
        goal = Goal(rng.choice(["spam"] if "spam" in surrogate.classes else surrogate.classes))
        contrast = tuple(surrogate.contrast_for(goal, sentence.text).tolist())
        requests.append(Request(sentence, form, contrast, rng.uniform(0.3, 1), seed))
    groups = []
    for request, samples in zip(requests, generator.sample(requests), strict=True):
        original = request.sentence.text
        texts = [*dict.fromkeys(rewritten(request.sentence, edits) for edits in samples)]
        if kept < 1:
            judged = zip(texts, generator.models.judge([(original, t) for t in texts]), strict=True)
            texts = [text for text, each in judged if rng.random() < kept + 2 * each.accepted]
        if lines := [f"{a} {text}\n" for a, text in zip(ascii_lowercase, texts, strict=False)]:
            groups.append(f"{original}\n{''.join(lines)}")
    folder.mkdir(parents=True, exist_ok=True)
    for part in range(parts):
        sheet = "".join(f"#{i} {group}" for i, group in enumerate(groups[part::parts]))
        (folder / f"{run.name}-{seed}-{part}.txt").write_text(sheet, "utf-8")


@app.command()
def collect(folder: Path, out: Path) -> None:
    rows = []
    for path in sorted(folder.glob("*.answers")):
        lines = regex.findall(r"(?m)^(\d+[a-z]) ([012]) ?(.*)$", path.read_text("utf-8"))
        answers = {key: (int(rating), fix.strip()) for key, rating, fix in lines}
        sheet = path.with_suffix(".txt").read_text("utf-8")
        for number, original, group in regex.findall(r"(?m)^#(\d+) (.+)\n((?:\w .+\n)+)", sheet):
            for letter, rewrite in regex.findall(r"(\w) (.+)", group):
                if answer := answers.get(number + letter):
                    row = {"original": original, "rewrite": rewrite, "rating": answer[0]}
                    has_fix = answer[0] == FLAWED and answer[1] not in ("", rewrite)
                    rows.append(row | {"fix": answer[1]} if has_fix else row)
    out.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")


if __name__ == "__main__":
    app()
