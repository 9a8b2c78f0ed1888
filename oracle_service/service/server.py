"""Running the service, in one process or several."""

import logging
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import FastAPI

from oracle_service.bridges.spec import ModelSpec
from oracle_service.service.app import create_app
from oracle_service.service.budget import Budget
from oracle_service.service.settings import ServiceSettings
from shared.web import base_url, check_access, listen, serve

log = logging.getLogger(__name__)


def run_server(
    model: ModelSpec, settings: ServiceSettings, host: str, port: int, workers: int
) -> None:
    with ExitStack() as stack:
        listener = stack.enter_context(listen(host, port))
        check_access(listener, settings.api_key)
        # Loaded here even when each worker loads its own, so that a bad file is one clear error.
        classifier = model.open()
        if workers > 1 and settings.usage_file is None:
            folder = stack.enter_context(TemporaryDirectory(prefix="dancin-oracle-"))
            settings = replace(settings, usage_file=Path(folder) / "usage.sqlite")
        Budget(settings.budget, settings.usage_file).close()  # Made before workers can race to.
        classes = ", ".join(classifier.classes) or "texts"
        log.info("Scoring %s at %s/score", classes, base_url(listener))
        if workers == 1:
            serve(partial(create_app, classifier, settings), listener)
        else:
            del classifier
            serve(partial(_worker_app, model, settings), listener, workers)


def _worker_app(model: ModelSpec, settings: ServiceSettings) -> FastAPI:
    return create_app(model.open(), settings)
