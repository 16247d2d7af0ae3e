#!/usr/bin/env bash
# Each platform trains MNIST and saves a checkpoint, with which the others must score the same.
#   exchange.sh BUILDS MNIST, once scripts/cross has made aarch64, windows and musl in BUILDS
set -euo pipefail
builds=$(realpath "$1") data=$(realpath "$2")
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"

# accuracy_on PLATFORM FLAG...
accuracy_on() {
  local program=("$builds/$1/examples/tapewind-mnist")
  case $1 in
    aarch64) program=(qemu-aarch64 -L /usr/aarch64-linux-gnu "${program[0]}") ;;
    windows) program=(env WINEDEBUG=-all WINEPREFIX="$builds/cross/wine" LC_ALL=C.UTF-8 wine "${program[0]}.exe") ;;
  esac
  "${program[@]}" --data "$data" "${@:2}" | tr -d '\r' | awk '/^test accuracy/ { print $3 }'
}

for writer in musl windows aarch64; do
  own=$(accuracy_on $writer --epochs 1 --save "$writer-試験.checkpoint")
  for reader in aarch64 windows musl; do
    theirs=$(accuracy_on $reader --load "$writer-試験.checkpoint")
    echo "$writer $own, on $reader $theirs"
    [[ ${own#0.} -gt 8900 && $theirs == "$own" ]]
  done
done
