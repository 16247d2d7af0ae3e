tapewind_add_test(stress
  endurance_test.cpp exit_test.cpp huge_test.cpp learner.cpp scaling_test.cpp shortage_test.cpp
  threads_test.cpp)
if(TAPEWIND_HAS_CUDA)
  target_compile_definitions(test_stress PRIVATE TAPEWIND_CUDA)
  target_link_libraries(test_stress PRIVATE tapewind::cuda_libraries)
endif()
# It fills the GPU's memory, and measures what is free.
set_tests_properties(stress PROPERTIES RUN_SERIAL ON)
