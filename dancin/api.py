"""Scan, audit, harden and compare, with a model and messages that may be in memory."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from attacker import api
from attacker.audit.compare import compare_runs
from attacker.audit.compared import Compared
from attacker.audit.settings import AuditSettings, ScanSettings
from attacker.audit.summary import Summary
from attacker.core.generator import Progress
from attacker.engine.training import Hooks
from attacker.generators.paraphraser.writer import writer_for
from attacker.oracle.process import serving_model
from attacker.oracle.settings import OracleSettings
from attacker.store.results_file import ATTACKS_FILE
from dancin.keywords import Keywords, keywords
from dancin.progress import showing, showing_tasks
from dancin.reports import Comparison, Report
from shared.bridging import IN_MEMORY
from shared.collector import collecting_seldom
from shared.data.loading import Source
from shared.errors import InputError
from shared.messages import Message
from shared.options import DataOptions
from shared.outputs import claim_output

if TYPE_CHECKING:
    from oracle_service.guards.estimators import GuardedClassifier

Folder = str | os.PathLike[str]

_ORACLE = OracleSettings.model_fields.keys() - {"url", "model"}
_DATA = DataOptions.model_fields.keys()
_AIMS = {"label", "target_label", "seed", "protect"}
_SCAN = ScanSettings.model_fields.keys() - {"budget"} | _AIMS
_AUDIT = AuditSettings.model_fields.keys() - {"budget"} | {"parent", "device"}
_TRAINING = _AIMS | {"preset", "judge", "writer"}


def scan(
    model: Any,
    data: Source,
    budget: int,
    *,
    run: Folder | None = None,
    progress: bool | Progress = True,
    **options: Any,
) -> Report:
    """Try every attack that needs no training, with at most `budget` queries.

    `model` is a fitted estimator, a function of a list of texts, a transformers pipeline, a URL, or
    anything that `--model` takes. `data` is a frame, a data set, records, pairs, or anything that
    `--data` takes. `run` keeps the run in a folder, where the same call resumes it. `options` are
    those of `dancin scan`, such as `label=1` or `min_resistance=0.3`.
    """
    with keywords(options, _ORACLE, _DATA, _SCAN) as given, showing(progress) as show:
        target = _oracle(model, given)
        messages = _read(data, given, target.mail)
        return _report(
            model,
            target,
            run,
            lambda oracle, folder: api.run_scan(
                oracle,
                messages,
                folder,
                budget,
                progress=show,
                kept=run is not None,
                **given.among(_SCAN),
            ),
        )


def audit(
    model: Any,
    data: Source,
    budget: int,
    *,
    test_data: Source | None = None,
    corpus: Source = (),
    settings: api.Changes | None = None,
    run: Folder | None = None,
    progress: bool | Progress = True,
    **options: Any,
) -> Report:
    """Train a generator, and test it beside the attacks of `scan`, whose arguments this takes.

    `options` are those of `dancin audit`, and `settings` holds what `--set` takes. The generator
    needs the extra `generator`, and is kept only with `run`.
    """
    with keywords(options, _ORACLE, _DATA, _AUDIT, _TRAINING) as given, showing(progress) as show:
        target, training = _oracle(model, given), given.among(_TRAINING)
        writer_for.cache_clear()  # Each call has its own cap on the writer's calls.
        if "protect" in training:
            training["limits.protect"] = training.pop("protect")
        messages = _read(data, given, target.mail)
        held_out = None if test_data is None else _read(test_data, given, target.mail)
        return _report(
            model,
            target,
            run,
            lambda oracle, folder: api.run_audit(
                oracle,
                messages,
                folder,
                budget,
                test_data=held_out,
                corpus=corpus,
                settings={**(settings or {}), **training},
                hooks=Hooks(show),
                kept=run is not None,
                **given.among(_AUDIT),
            ),
        )


def harden(
    model: Any,
    data: Source,
    *,
    unseen: Source | None = None,
    rewrites: Report | Folder | None = None,
    out: Folder | None = None,
    overwrite: bool = False,
    progress: bool | Progress = True,
    **options: Any,
) -> "GuardedClassifier":
    """Return a hardened scikit-learn classifier, and print what each defence gained and cost.

    `model` is as for `scan`, but no URL, and is not changed. `data` is what it was trained on.
    `rewrites` is a report or a results file, whose flips are trained on too. `out` also saves the
    result. `options` are those of `dancin-oracle harden`, such as `target_fpr=0.005`.
    """
    from oracle_service.hardening.pipeline import run_hardening
    from oracle_service.hardening.settings import HardenSettings
    from oracle_service.models.storage import HARDENED

    known = HardenSettings.model_fields.keys() - {"model", "preset"}
    with keywords(options, known, _DATA) as given, _folder(None) as scratch:
        if model is None or _is_url(model):
            raise InputError(
                "Hardening needs the model itself, as an object or as --base takes it."
            )
        if isinstance(report := rewrites, Report):
            (rewrites := scratch / ATTACKS_FILE).write_text(report._rows, "utf-8")
        settings = given.build(HardenSettings, rewrites=rewrites)
        file = None if out is None else Path(out)
        if file is not None:
            inputs = map(_spelt, (model, data, unseen, rewrites))
            claim_output(file, HARDENED, [i for i in inputs if isinstance(i, str)], overwrite)
        messages, fresh = _read(data, given), None if unseen is None else _read(unseen, given)
        tasks = showing_tasks(progress)
        return run_hardening(_spelt(model), messages, fresh, settings, file, tasks)


def compare(*reports: Report | Folder, no_worse: bool = False) -> Comparison:
    """Rank reports or stored runs by resistance, and set the last beside the first.

    With `no_worse`, the result's `gate` fails if the last is clearly worse than the first.
    """
    with keywords({}):
        runs: list[Path | Compared] = []
        for number, each in enumerate(reports, 1):
            if isinstance(each, Report):
                runs.append(Compared.of(f"{each._name} ({number})", each._record))
            elif isinstance(each, str | os.PathLike):
                runs.append(Path(each))
            else:
                kind = type(each).__name__
                raise InputError(f"compare takes reports or the folders of runs, and got a {kind}.")
        return Comparison(**vars(compare_runs(*runs, no_worse=no_worse)))


@collecting_seldom()
def _report(
    model: Any,
    target: OracleSettings,
    run: Folder | None,
    test: Callable[[OracleSettings, Path], Summary],
) -> Report:
    """Serve the model while `test` runs, and read its result before a temporary run is deleted."""
    with ExitStack() as stack:
        if isinstance(_spelt(model), str):
            oracle = stack.enter_context(serving_model(target))
        else:
            from dancin.serving import serving

            oracle = stack.enter_context(serving(model, target))
        folder = stack.enter_context(_folder(run))
        return Report._of(test(oracle, folder), folder, target.name if run is None else str(run))


def _oracle(model: Any, given: Keywords) -> OracleSettings:
    if not isinstance(model := _spelt(model), str):
        name = getattr(model, "__name__", type(model).__name__)
        return given.build(OracleSettings, model=IN_MEMORY.format(name))
    return given.build(OracleSettings, **{"url" if _is_url(model) else "model": model})


def _spelt(source: Any) -> Any:
    return os.fspath(source) if isinstance(source, os.PathLike) else source


def _is_url(model: Any) -> bool:
    return isinstance(model, str) and bool(re.match(r"(?i)\s*https?://", model))


def _read(data: Source, given: Keywords, mail: str = "text") -> list[Message]:
    return api.read_data(
        data, mail == "raw", **given.build(DataOptions).model_dump(exclude_unset=True)
    )


@contextmanager
def _folder(run: Folder | None) -> Iterator[Path]:
    with TemporaryDirectory(prefix="dancin-") if run is None else nullcontext(run) as folder:
        yield Path(folder)
