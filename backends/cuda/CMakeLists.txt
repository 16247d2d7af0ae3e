# The library carries its kernels as text, and NVRTC compiles them on first use.
file(GLOB kernel_files CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/kernels/*.cuh)
list(APPEND kernel_files ${PROJECT_SOURCE_DIR}/core/philox.hpp)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.inc)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${kernel_files}" -DOUTPUT=${embedded}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/jit/embed.cmake
  DEPENDS ${kernel_files} jit/embed.cmake
  COMMENT "Embedding the CUDA kernels" VERBATIM)
add_custom_target(tapewind_cuda_kernels DEPENDS ${embedded})
add_dependencies(tapewind_generated tapewind_cuda_kernels)

tapewind_add_layer(cuda
  ${embedded}
  backend.cpp
  jit/compiler.cpp
  jit/disk_cache.cpp
  jit/kernel_cache.cpp
  jit/source.cpp
  lowering/call.cpp
  lowering/convolution.cpp
  lowering/copies.cpp
  lowering/cross_entropy.cpp
  lowering/cublas.cpp
  lowering/cudnn.cpp
  lowering/cudnn_convolution.cpp
  lowering/cudnn_layer.cpp
  lowering/elementwise.cpp
  lowering/indexing.cpp
  lowering/lines.cpp
  lowering/lower.cpp
  lowering/map.cpp
  lowering/ordering.cpp
  lowering/pooling.cpp
  lowering/product.cpp
  lowering/random.cpp
  lowering/recurrent.cpp
  lowering/recurrent_own.cpp
  lowering/recurrent_vendor.cpp
  lowering/reduce.cpp
  lowering/softmax.cpp
  plan/kernel_graph.cpp
  plan/plan.cpp
  plan/steps.cpp
  plan/vendor_run.cpp
  runtime/allocator.cpp
  runtime/faults.cpp
  runtime/gpu.cpp
  runtime/handles.cpp
  runtime/nvtx.cpp
  runtime/uploads.cpp
)
add_dependencies(tapewind_cuda tapewind_cuda_kernels)
target_include_directories(tapewind_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tapewind_cuda PRIVATE tapewind::cuda_libraries)
target_link_libraries(tapewind PRIVATE tapewind::cuda_libraries ${CMAKE_DL_LIBS})
