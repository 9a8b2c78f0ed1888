#!/bin/sh
# Training takes seconds, so it runs at every start and the model always matches the settings.
set -eu
data="${DANCIN_ORACLE_DATA:-$(python "$(dirname "$0")/default_corpus.py")}"
dancin-oracle train --data "$data" --out oracle.joblib
exec dancin-oracle serve --model oracle.joblib --usage-file usage
