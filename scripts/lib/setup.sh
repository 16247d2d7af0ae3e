# shellcheck shell=bash
# What the scripts share: messages, system packages, and the build.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
build_dir=$root/build/release

say() { printf '%s\n' "$*" >&2; }

die() {
  say "error: $*"
  exit 1
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

# Installs those of the Debian packages that are missing. Where it cannot, it lists them and fails.
install_packages() {
  local package report missing=()
  if ! has_apt; then
    say "This is not Debian or Ubuntu. Install your system's equivalents of: $*"
    return 1
  fi
  for package; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]})) || return 0

  say "Installing missing packages: ${missing[*]}"
  # One broken repository fails the update, yet the packages may come from another.
  as_root apt-get update -qq >&2 || true
  # Even with -qq, dpkg writes hundreds of lines.
  if ! report=$(as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" 2>&1); then
    say "$(tail -n 5 <<<"$report")"
    say "They could not be installed. As root, run: apt-get install ${missing[*]}"
    return 1
  fi
}

# Installs what the library and the examples are built with, and any further packages. A failure
# does not stop the build, since they may be there by other means; CMake names what is not.
install_build_packages() {
  local packages=(g++ cmake ninja-build libeigen3-dev libfmt-dev zlib1g-dev libcli11-dev
    nlohmann-json3-dev libpcre2-dev libprotozero-dev libzip-dev libfast-float-dev)
  install_packages "${packages[@]}" "$@" || true
}

# Takes further arguments for CMake. Unless it fails, its report is cut to the optional parts that
# it found. A new build is a unity build, which takes half the time; an old one stays as it is.
configure() {
  local report
  if [[ ! -f $build_dir/CMakeCache.txt ]]; then set -- -DCMAKE_UNITY_BUILD=ON "$@"; fi
  command -v cmake >/dev/null || die "cmake is not installed"
  if ! report=$(cd "$root" && cmake --preset release -B "$build_dir" "$@" 2>&1); then
    say "$report"
    die "CMake could not configure the build"
  fi
  sed -n 's/^-- \(tapewind: \)/\1/p' <<<"$report" >&2
}

build() { cmake --build "$build_dir" --target "$@" >&2; }
