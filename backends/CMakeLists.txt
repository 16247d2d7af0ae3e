tapewind_add_layer(backends devices.cpp)
target_compile_definitions(tapewind_backends PRIVATE TAPEWIND_CUDA=$<BOOL:${TAPEWIND_HAS_CUDA}>)

add_subdirectory(cpu)
if(TAPEWIND_HAS_CUDA)
  add_subdirectory(cuda)
endif()
