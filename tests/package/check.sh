#!/usr/bin/env bash
# check.sh CMAKE BUILD [arguments that configure the user's project]
# Installs a build, moves the installation, and runs a user's program that finds it there.
set -euo pipefail
cmake=$1 build=$2
shift 2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$cmake" --install "$build" --prefix "$scratch/installed" >/dev/null
mv "$scratch/installed" "$scratch/moved"
"$cmake" -S "$(dirname "$0")/user" -B "$scratch/build" -DCMAKE_PREFIX_PATH="$scratch/moved" "$@"
"$cmake" --build "$scratch/build"
"$scratch/build/user"
if [[ $(ldd "$scratch/build/user") == *libmpi* ]]; then
  echo "a program that did not ask for MPI loads it" && exit 1
fi
if [[ $(ldd "$scratch/build/user") == *libzip* ]]; then
  echo "a program that does not call load_weights loads the zip library" && exit 1
fi
if [[ $(ldd "$scratch/build/user") == *libcu* ]]; then
  echo "a program loads CUDA's libraries as it starts" && exit 1
fi

"$cmake" -S "$(dirname "$0")/replicas" -B "$scratch/replicas" -DCMAKE_PREFIX_PATH="$scratch/moved" "$@"
"$cmake" --build "$scratch/replicas"
[[ $("$scratch/replicas/replicas") == 1 ]]
if [[ -n ${MPIRUN:-} ]]; then
  [[ $("$(dirname "$0")/../distributed/mpirun_here" 2 "$scratch/replicas/replicas") == 1.5 ]]
fi

shopt -s nullglob
for program in "$scratch"/moved/bin/*; do "$program" --help >/dev/null; done
