# shellcheck shell=bash
# Finds published models for scripts/run and scripts/release-check. Needs setup.sh.

model_cache=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/tapewind/models
# By example, as the model hub names them.
declare -A default_models=([gpt2]=openai-community/gpt2 [resnet]=timm/resnet18.a1_in1k)

install_hub_client() {
  # shellcheck disable=SC2154 # setup.sh sets root.
  local venv=$root/build/hub
  PATH=$PATH:$venv/bin
  if command -v hf >/dev/null; then return; fi
  say "Installing the model hub's client into $venv"
  install_packages python3-venv || true
  python3 -m venv "$venv" && "$venv/bin/pip" install --quiet huggingface_hub >&2
}

# fetch_model NAME FOLDER: the folder appears only once it is whole.
fetch_model() {
  local partial=$2.${1//\//.}.partial
  install_hub_client || return 1
  say "Downloading $1 into $2"
  hf download "$1" --local-dir "$partial" --include config.json --include 'model*.safetensors*' \
    --include tokenizer.json --include vocab.json --include merges.txt >&2 &&
    mv --no-target-directory "$partial" "$2"
}

# find_model EXAMPLE [FOLDER or OWNER/NAME] prints the model's folder, which it fills if need be.
find_model() {
  local name=${default_models[$1]} folder=${2:-}
  if [[ $folder =~ ^[[:alnum:]][^/]*/[^/]+$ && ! -e ${folder%/*} ]]; then name=$folder folder=; fi
  folder=${folder:-$model_cache/$name}
  if [[ ! -e $folder || -z $(ls -A -- "$folder") ]]; then
    fetch_model "$name" "${folder%/}" ||
      die "$name could not be downloaded; give --model a folder with its files"
  fi
  echo "$folder"
}
