# shellcheck shell=bash
# The Python libraries that tests/peers checks files against. It needs setup.sh.

# Sets TAPEWIND_PEER_PYTHON, unless it is set, to an environment that has them. conda-forge is
# tried first, because PyTorch's wheels on PyPI bring gigabytes of CUDA libraries with them.
install_peers() {
  # shellcheck disable=SC2154 # setup.sh sets root.
  local prefix=$root/build/peers
  [[ -z ${TAPEWIND_PEER_PYTHON:-} ]] || return 0
  if ! "$prefix/bin/python" -c 'import numpy, onnx, onnxruntime, safetensors, torch' 2>/dev/null; then
    say "Installing NumPy, safetensors, PyTorch, onnx and ONNX Runtime into $prefix"
    if ! command -v micromamba >/dev/null ||
      ! micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
        numpy onnx onnxruntime 'pytorch-cpu>=2.3' safetensors 'libblas=*=*openblas' >&2; then
      install_packages python3-venv
      python3 -m venv --clear "$prefix"
      "$prefix/bin/pip" install --quiet --no-compile numpy onnx onnxruntime safetensors torch >&2
    fi
  fi
  export TAPEWIND_PEER_PYTHON=$prefix/bin/python
}
