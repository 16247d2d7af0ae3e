# shellcheck shell=bash
# The Python libraries that tests/peers checks files against. It needs setup.sh.

# Sets TAPEWIND_PEER_PYTHON, unless it is set, to an environment from conda-forge. PyTorch's wheels
# on PyPI would bring gigabytes of CUDA libraries with them.
install_peers() {
  # shellcheck disable=SC2154 # setup.sh sets root.
  local prefix=$root/build/peers
  [[ -z ${TAPEWIND_PEER_PYTHON:-} ]] || return 0
  if ! "$prefix/bin/python" -c 'import numpy, onnx, onnxruntime, safetensors, torch' 2>/dev/null; then
    command -v micromamba >/dev/null ||
      die "install micromamba, or set TAPEWIND_PEER_PYTHON to a Python that has the peers"
    say "Installing NumPy, safetensors, PyTorch, onnx and ONNX Runtime into $prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
      numpy onnx onnxruntime 'pytorch-cpu>=2.3' safetensors 'libblas=*=*openblas' >&2
  fi
  export TAPEWIND_PEER_PYTHON=$prefix/bin/python
}
