#!/usr/bin/env bash
# Where scripts/run gets a model from. The hub's client is a function that knows three.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

XDG_CACHE_HOME=$scratch/cache
# shellcheck source=scripts/lib/setup.sh
source "$(dirname "$0")/../../scripts/lib/setup.sh"
# shellcheck source=scripts/lib/models.sh
source "$root/scripts/lib/models.sh"
cd "$scratch"

hf() {
  echo "$2" >>fetched
  mkdir -p "$4" && echo "$2" >"$4/config.json"
  [[ " ${default_models[*]} other/model " == *" $2 "* ]]
}

# expect FOLDER MODEL ARGUMENT...: find_model prints FOLDER, which holds MODEL.
expect() {
  local folder
  folder=$(find_model "${@:3}")
  [[ $folder == "$1" && $(<"$folder/config.json") == "$2" ]] || die "${*:3}: got $folder"
}

mkdir empty models mine
echo own >mine/config.json
expect mine own gpt2 mine
[[ ! -e fetched ]] || die "a folder that was there was fetched"

expect "$model_cache/timm/resnet18.a1_in1k" timm/resnet18.a1_in1k resnet
for _ in 1 2; do expect "$model_cache/other/model" other/model gpt2 other/model; done
[[ $(grep -c other/model fetched) == 1 ]] || die "a model was fetched twice"
for folder in new empty/ models/new ./a/b "$scratch/with space"; do
  expect "$folder" openai-community/gpt2 gpt2 "$folder"
done

if (find_model gpt2 absent/model); then die "a failed download went unnoticed"; fi
[[ ! -e $model_cache/absent/model ]] || die "a failed download left its folder"
