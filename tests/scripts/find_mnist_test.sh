#!/usr/bin/env bash
# Where scripts/run gets its data from. The mirrors are local folders of made-up files.
set -euo pipefail
command -v curl >/dev/null || exit 77
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

unset MNIST_DIR
XDG_CACHE_HOME=$scratch/cache
MNIST_MIRRORS="file://$scratch/absent file://$scratch/wrong file://$scratch/right/"
FASHION_MNIST_DIR=$scratch/fashion
# shellcheck source=scripts/lib/setup.sh
source "$(dirname "$0")/../../scripts/lib/setup.sh"
# shellcheck source=scripts/lib/mnist.sh
source "$root/scripts/lib/mnist.sh"

mkdir "$scratch/wrong" "$scratch/right"
for name in "${!mnist_checksums[@]}"; do
  mnist_checksums[$name]=$(sha256sum <<<"$name" | cut -d ' ' -f 1)
  gzip <<<"$name" >"$scratch/right/$name.gz"
  gzip <<<"something else" >"$scratch/wrong/$name.gz"
done

# expect WHAT FOLDER WORDS: find_mnist prints FOLDER, and says WORDS.
expect() {
  local folder
  folder=$(find_mnist 2>"$scratch/said") || folder=failure
  if [[ $folder != "$2" || $(<"$scratch/said") != *"$3"* ]]; then
    die "$1: got $folder, after: $(<"$scratch/said")"
  fi
}

cache=$scratch/cache/tapewind/mnist
labels=t10k-labels-idx1-ubyte.gz
MNIST_DIR=/my/data expect "MNIST_DIR comes first" /my/data ""
[[ ! -e $cache ]] || die "something was downloaded although MNIST_DIR was set"

expect "bad mirrors are passed over" "$cache" "wrong checksum"
diff -r "$scratch/right" "$cache"

truncate --size=-1 "$cache/$labels"
expect "a damaged file is fetched again" "$cache" "right/$labels"
diff -r "$scratch/right" "$cache"

rm -r "$scratch/right"
expect "the cache needs no mirror" "$cache" "Using MNIST"

rm "$cache/$labels"
expect "no source is left" failure "give --data or set MNIST_DIR"
[[ $(find "$cache" -type f | wc -l) == 3 ]] || die "a bad download was left in the cache"

mkdir "$FASHION_MNIST_DIR"
expect "the last resort is named" "$FASHION_MNIST_DIR" "This run uses Fashion-MNIST"
