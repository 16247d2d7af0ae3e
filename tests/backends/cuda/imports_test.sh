#!/usr/bin/env bash
# A program links none of NVIDIA's libraries, and they have every function that it will look for.
#   imports_test.sh PROGRAM LIBRARY...
set -euo pipefail
if ldd "$1" | grep -E 'lib(cu|nv)'; then exit 1; fi
named=$(strings "$1" | grep -xE '(cuda|cublas|cudnn|cufft|cusolver|nvrtc)[A-Z][A-Za-z0-9_]+' | sort -u)
defined=$(nm --dynamic --defined-only "${@:2}" | awk '{ sub(/@.*/, "", $3); print $3 }' | sort -u)
missing=$(comm -23 <(echo "$named") <(echo "$defined"))
[[ -z $missing && $(wc -l <<<"$named") -gt 100 ]] || { echo "missing: $missing" && exit 1; }
