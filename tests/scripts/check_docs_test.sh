#!/usr/bin/env bash
# The manual's check passes code that is compiled and links that lead somewhere, and nothing else.
set -euo pipefail
command -v python3 >/dev/null || exit 77
checker=$(dirname "$0")/../../scripts/check_docs.py

project=$(mktemp -d)
trap 'rm -r "$project"' EXIT
mkdir -p "$project/docs" "$project/examples/manual"
printf '%s\n' '#include <vector>' 'void f() {' '  first(1,' '        2);' '  second();' \
  '  third([&](int) {});' '}' >"$project/examples/manual/a.cpp"
echo '## The top, again' >"$project/README.md"

# expect passes|fails LINE...
expect() {
  local verdict=passes
  printf '%s\n' "${@:2}" >"$project/docs/page.md"
  "$checker" "$project" 2>/dev/null || verdict=fails
  if [[ $verdict != "$1" ]]; then
    echo "this page $verdict: ${*:2}" >&2
    exit 1
  fi
}

fence='```'
expect passes "${fence}cpp" '#include <vector>' 'first(1, 2);' 'second();' "$fence"
expect passes "${fence}cpp" 'third([&](int) {});' "$fence"
expect passes "${fence}sh" 'anything' "$fence"
expect passes '[a](../README.md#the-top-again), [b](https://example.org)'
expect fails "${fence}cpp" 'first(1, 3);' "$fence"
expect fails "  ${fence}cpp" '  first(1, 3);' "  $fence"
expect fails "${fence}cpp" 'first(1, 2);' 'third([&](int) {});' "$fence"
expect fails "${fence}cpp" '#include <map>' 'second();' "$fence"
expect fails "${fence}cpp" 'second();' "$fence" "${fence}cpp" 'fourth();' "$fence"
expect fails "${fence}c++" 'fourth();' "$fence"
expect fails "$fence" 'fourth();' "$fence"
expect fails '[a](missing.md)'
expect fails '[a](../README.md#the-bottom)'
