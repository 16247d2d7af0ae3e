#!/usr/bin/env bash
# run.sh "MODULE..." SCRIPT [ARGUMENT...] runs a Python test, or skips it if a module is missing.
# Whoever names the interpreter in TAPEWIND_PEER_PYTHON means it to run, so then that is a failure.
set -euo pipefail

python=${TAPEWIND_PEER_PYTHON:-python3}
if [[ -z ${TAPEWIND_PEER_PYTHON:-} ]] && ! "$python" -c "import ${1// /, }" 2>/dev/null; then
  echo "Skipped: this needs a Python with $1. TAPEWIND_PEER_PYTHON can name one."
  exit 77
fi
exec "$python" -B "${@:2}"
