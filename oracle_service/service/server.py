"""Running the service, in one process or several."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import FastAPI

from oracle_service.bridges.digest import digest_of, recording_reads
from oracle_service.bridges.spec import ModelSpec
from oracle_service.service.app import create_app
from oracle_service.service.budget import Budget
from oracle_service.service.settings import ServiceSettings
from shared.bridging import DIGEST_IS, SCORING_AT
from shared.terminal import printable
from shared.web import base_url, check_access, listen, serve


def run_server(
    model: ModelSpec, settings: ServiceSettings, host: str, port: int, workers: int
) -> None:
    stderr = sys.stderr  # `dancin` waits for the start-up lines, and a model may silence the log.
    with ExitStack() as stack:
        listener = stack.enter_context(listen(host, port))
        check_access(listener, settings.api_key)
        # Loaded here even when each worker loads its own, so that a bad file is one clear error.
        with recording_reads() as reads:
            classifier = model.open()
        digest = digest_of(model.source, reads)
        if workers > 1 and settings.usage_file is None:
            folder = stack.enter_context(TemporaryDirectory(prefix="dancin-oracle-"))
            settings = replace(settings, usage_file=Path(folder) / "usage.sqlite")
        Budget(settings.budget, settings.usage_file).close()  # Made before workers can race to.
        classes = ", ".join(classifier.classes) or "texts"
        lines = SCORING_AT.format(printable(classes), base_url(listener))
        print(f"{lines}\n{DIGEST_IS.format(digest or 'unknown')}", file=stderr, flush=True)
        if workers == 1:
            serve(partial(create_app, classifier, settings), listener)
        else:
            del classifier
            serve(partial(_worker_app, model, settings), listener, workers)


def _worker_app(model: ModelSpec, settings: ServiceSettings) -> FastAPI:
    return create_app(model.open(), settings)
