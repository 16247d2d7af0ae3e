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
set_tests_properties(cuda_backend.baseline cuda_backend.avx2 PROPERTIES DISABLED ON)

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

# A program of its own, since it replaces the CUDA runtime.
tapewind_add_test(cuda_fake_machine backlog_test.cpp fake_machine_test.cpp fake_runtime.cpp)
target_link_libraries(test_cuda_fake_machine PRIVATE tapewind::cuda_libraries)

add_test(NAME find_cuda
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/find_cuda_test.sh ${CMAKE_COMMAND} ${CMAKE_CXX_COMPILER})
