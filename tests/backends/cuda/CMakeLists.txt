tapewind_add_test(cuda_backend EVERY_ROUTE
  cases.cpp
  compiler_test.cpp
  image_cases.cpp
  instructions_test.cpp
  line_cases.cpp
  recurrent_cases.cpp
  runtime_test.cpp
  workload.cpp
)
target_link_libraries(test_cuda_backend PRIVATE tapewind::cuda_libraries)
set_tests_properties(cuda_backend.baseline cuda_backend.avx2 PROPERTIES DISABLED ON)
