# shellcheck shell=bash
# Finds MNIST for scripts/run. Needs setup.sh.

mnist_cache=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/tapewind/mnist
read -ra mnist_mirrors <<<"${MNIST_MIRRORS:-https://ossci-datasets.s3.amazonaws.com/mnist \
https://storage.googleapis.com/cvdf-datasets/mnist}"
fashion_mnist_folder=${FASHION_MNIST_DIR:-/usr/share/datasets/fashion-mnist}

# Of the unpacked files, because mirrors differ in how they packed them.
declare -A mnist_checksums=(
  [train-images-idx3-ubyte]=ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db
  [train-labels-idx1-ubyte]=65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5
  [t10k-images-idx3-ubyte]=0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7
  [t10k-labels-idx1-ubyte]=ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2
)

# Whether the file $2 is a gzipped copy of MNIST's file $1.
is_intact() {
  local checksum
  checksum=$(set -o pipefail && gzip -dc "$2" 2>/dev/null | sha256sum) &&
    [[ $checksum == "${mnist_checksums[$1]} "* ]]
}

# Fetches one file into the cache, where it appears only once it has been checked.
download() {
  local name=$1 mirror partial=$mnist_cache/$1.$$.partial
  mkdir -p "$mnist_cache" || return 1
  command -v curl >/dev/null || install_packages curl ca-certificates || return 1
  for mirror in "${mnist_mirrors[@]}"; do
    say "Downloading ${mirror%/}/$name.gz"
    curl --fail --silent --show-error --location --max-filesize 20M \
      --connect-timeout 5 --speed-limit 5000 --speed-time 10 \
      --output "$partial" "${mirror%/}/$name.gz" || continue
    if is_intact "$name" "$partial"; then
      mv "$partial" "$mnist_cache/$name.gz"
      return
    fi
    say "That file has the wrong checksum."
  done
  rm -f "$partial"
  return 1
}

fill_cache() {
  local name
  for name in "${!mnist_checksums[@]}"; do
    is_intact "$name" "$mnist_cache/$name.gz" || download "$name" || return 1
  done
}

# Prints the folder to train on.
find_mnist() {
  if [[ -n ${MNIST_DIR:-} ]]; then
    echo "$MNIST_DIR"
  elif fill_cache; then
    say "Using MNIST from $mnist_cache"
    echo "$mnist_cache"
  elif [[ -d $fashion_mnist_folder ]] ||
    { [[ -z ${FASHION_MNIST_DIR:-} ]] && install_packages dataset-fashion-mnist; }; then
    say "MNIST could not be downloaded. This run uses Fashion-MNIST from $fashion_mnist_folder:"
    say "pictures of clothes, not digits, on which accuracy is lower. Give --data to use MNIST."
    echo "$fashion_mnist_folder"
  else
    say "MNIST could not be downloaded. It is four files, named like train-images-idx3-ubyte.gz."
    say "Only mnist, rnn, cnn and resnet need data; scripts/run lists the other examples."
    die "found no data; give --data or set MNIST_DIR to a folder with MNIST's files"
  fi
}
