# The library carries its kernels as text, and NVRTC compiles them on first use.
file(GLOB kernel_files CONFIGURE_DEPENDS kernels/*.cuh kernels/*.hpp)
foreach(shared cells enums philox polygamma small_matrices)
  list(APPEND kernel_files ${PROJECT_SOURCE_DIR}/core/instructions/${shared}.hpp)
endforeach()
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.inc)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${kernel_files}" -DOUTPUT=${embedded}
    -DROOT=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/jit/embed.cmake
  DEPENDS ${kernel_files} jit/embed.cmake
  COMMENT "Embedding the CUDA kernels" VERBATIM)
add_custom_target(tapewind_cuda_kernels DEPENDS ${embedded})
add_dependencies(tapewind_generated tapewind_cuda_kernels)

tapewind_add_layer(cuda *.cpp */*.cpp)
target_sources(tapewind_cuda PRIVATE ${embedded})
add_dependencies(tapewind_cuda tapewind_cuda_kernels)
target_include_directories(tapewind_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tapewind_cuda PRIVATE tapewind::cuda_headers)
foreach(name IN LISTS CudaLibraries_NAMES)
  target_compile_definitions(tapewind_cuda PRIVATE TAPEWIND_${name}_FILE="${CudaLibraries_${name}}")
endforeach()
