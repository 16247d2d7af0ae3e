# Sets TAPEWIND_HAS_CUDA from the option TAPEWIND_CUDA and what is installed.
set(TAPEWIND_HAS_CUDA OFF)
