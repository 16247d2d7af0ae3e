# Run by itself, this is the test of a world of one.
tapewind_add_test(distributed averaging_test.cpp training_test.cpp world_test.cpp)
target_link_libraries(test_distributed PRIVATE tapewind::distributed)
target_compile_definitions(test_distributed PRIVATE BUILT_WITH_NCCL=$<BOOL:${TAPEWIND_HAS_NCCL}>)
if(NOT TAPEWIND_HAS_MPI)
  return()
endif()

target_sources(test_distributed PRIVATE overlap_test.cpp)
target_link_libraries(test_distributed PRIVATE MPI::MPI_CXX)
foreach(ranks 1 2 3)
  add_test(NAME distributed.${ranks} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/mpirun_here ${ranks}
    $<TARGET_FILE:test_distributed> --gtest_brief=1)
endforeach()

add_executable(distributed_job job.cpp)
tapewind_set_warnings(distributed_job)
target_include_directories(distributed_job PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(distributed_job PRIVATE -O0)
target_link_libraries(distributed_job PRIVATE tapewind::distributed MPI::MPI_CXX)
add_test(NAME distributed.failures
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/failures_test.sh $<TARGET_FILE:distributed_job>)

set_tests_properties(distributed.1 distributed.2 distributed.3 distributed.failures PROPERTIES
  ENVIRONMENT MPIRUN=${MPIEXEC_EXECUTABLE})
