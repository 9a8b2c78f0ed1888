#!/bin/sh
# Training takes seconds, so it runs at every start and the model always matches the settings.
set -eu
data="${DANCIN_ORACLE_DATA:-$(python "$(dirname "$0")/default_corpus.py")}"
if [ -n "${CORPUS_PORT:-}" ] && [ -z "${DANCIN_ORACLE_DATA:-}" ]; then
    # For the attacker's default_corpus.py. The folder holds only downloads of public corpora.
    public="$DANCIN_CACHE_DIR/data"
    mkdir -p "$public"
    cp default-corpus "$public"
    python -m http.server --bind "$DANCIN_ORACLE_HOST" --directory "$public" "$CORPUS_PORT" \
        >/dev/null 2>&1 &
fi
dancin-oracle train --data "$data" --out oracle.joblib
exec dancin-oracle serve --model oracle.joblib --usage-file usage
