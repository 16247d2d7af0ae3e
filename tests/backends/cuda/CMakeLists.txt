tapewind_add_test(cuda_backend EVERY_ROUTE
  attention_cases.cpp
  cases.cpp
  compiler_test.cpp
  compiler_threads_test.cpp
  image_cases.cpp
  instructions_test.cpp
  linalg_cases.cpp
  line_cases.cpp
  loop_cases.cpp
  norm_cases.cpp
  recurrent_cases.cpp
  runtime_test.cpp
  science_cases.cpp
  workload.cpp
)
target_link_libraries(test_cuda_backend PRIVATE tapewind::cuda_libraries)
if(TARGET tapewind_cpu_avx2)
  set_tests_properties(cuda_backend.baseline cuda_backend.avx2 PROPERTIES DISABLED ON)
endif()

# As a user's first run, in which work waits for kernels and plans change theirs in mid-run.
# Memory is not flat while kernels keep arriving.
foreach(name fusion fused training interop stress)
  add_test(NAME ${name}.first_run
    COMMAND test_${name} --gtest_brief=1 --gtest_filter=*cuda*-*LeaveMemoryFlat*)
  set_tests_properties(${name}.first_run PROPERTIES
    ENVIRONMENT "TAPEWIND_CUDA_COMPILE=background;TAPEWIND_CACHE_DIR=/dev/null")
endforeach()
set_tests_properties(stress.first_run PROPERTIES RUN_SERIAL ON)

# Without the loader's cache, as on a machine whose only CUDA is NVIDIA's wheels.
find_program(TAPEWIND_LOADER ld.so)
mark_as_advanced(TAPEWIND_LOADER)
if(TAPEWIND_LOADER)
  add_test(NAME cuda_backend.wheels COMMAND ${TAPEWIND_LOADER} --inhibit-cache
    $<TARGET_FILE:test_cuda_backend> --gtest_brief=1 --gtest_filter=*KeepsWhatWasCompiled)
endif()

# A program of its own, since it replaces the CUDA runtime, by having loaded one of that name.
add_library(fake_cudart SHARED fake_runtime.cpp)
tapewind_set_warnings(fake_cudart)
target_include_directories(fake_cudart PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(fake_cudart PRIVATE tapewind::cuda_headers)
string(REGEX MATCH "^[0-9]+" major ${CudaLibraries_VERSION})
set_target_properties(fake_cudart PROPERTIES OUTPUT_NAME cudart SOVERSION ${major}
  LIBRARY_OUTPUT_DIRECTORY fake)
tapewind_add_test(cuda_fake_machine backlog_test.cpp fake_machine_test.cpp)
target_link_libraries(test_cuda_fake_machine PRIVATE fake_cudart tapewind::cuda_headers)

# Each function that the back end names must be in its library.
list(TRANSFORM CudaLibraries_FILES REPLACE .+ "\${\\0}" OUTPUT_VARIABLE files)
string(CONFIGURE "${files}" files)
add_test(NAME cuda_imports COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/imports_test.sh
  $<TARGET_FILE:test_fusion> ${files})

add_test(NAME find_cuda
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/find_cuda_test.sh ${CMAKE_COMMAND} ${CMAKE_CXX_COMPILER})
