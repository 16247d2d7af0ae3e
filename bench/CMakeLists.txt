find_package(benchmark REQUIRED)

add_executable(tapewind-bench
  dynamic.cpp feedforward.cpp harness.cpp latency.cpp loops.cpp main.cpp models.cpp
  real_models.cpp recurrent.cpp softmax.cpp transforms.cpp)
tapewind_set_warnings(tapewind-bench)
target_include_directories(tapewind-bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tapewind-bench PRIVATE tapewind::tapewind benchmark::benchmark)

find_package(nlohmann_json REQUIRED)
add_executable(tapewind-sweep sweep/main.cpp sweep/ops.cpp sweep/science.cpp)
tapewind_set_warnings(tapewind-sweep)
target_link_libraries(tapewind-sweep PRIVATE tapewind::tapewind nlohmann_json::nlohmann_json)

add_subdirectory(shipped)

if(TAPEWIND_HAS_CUDA)
  target_sources(tapewind-bench PRIVATE device_copy.cpp)
  target_compile_definitions(tapewind-bench PRIVATE BENCH_DEVICE_COPY)
  target_link_libraries(tapewind-bench PRIVATE tapewind::cuda_libraries)
endif()

if(TAPEWIND_BUILD_TESTS)
  add_test(NAME bench.runs COMMAND tapewind-bench
    "--benchmark_filter=^(mlp_tiny|random_trees)/" --benchmark_repetitions=2)
endif()
