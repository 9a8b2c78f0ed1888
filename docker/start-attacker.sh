#!/bin/sh
# With DANCIN_TRAIN_BUDGET set, `serve` first trains the run, or resumes it, up to that budget.
set -eu
data="${DANCIN_DATA:-$(python "$(dirname "$0")/default_corpus.py")}"
exec dancin serve --data "$data"
