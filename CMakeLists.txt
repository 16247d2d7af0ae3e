cmake_minimum_required(VERSION 3.22)
project(tapewind VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "A define-by-run autodiff runtime for C++20")

set(TAPEWIND_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO if it is found")
option(TAPEWIND_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TAPEWIND_BUILD_EXAMPLES "Build the example programs" ${PROJECT_IS_TOP_LEVEL})
option(TAPEWIND_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(TAPEWIND_WARNINGS_AS_ERRORS "Stop at any compiler warning" OFF)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(Targets)
include(DetectCuda)
find_package(fmt REQUIRED)

add_library(tapewind)
add_library(tapewind::tapewind ALIAS tapewind)
target_compile_features(tapewind PUBLIC cxx_std_20)
target_include_directories(tapewind PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(tapewind PRIVATE fmt::fmt)

# The sources that the build writes, which clang-tidy needs too.
add_custom_target(tapewind_generated)

add_subdirectory(core)
add_subdirectory(backends)
add_subdirectory(fusion)
add_subdirectory(ops)
add_subdirectory(autograd)
add_subdirectory(nn)
add_subdirectory(io)
include(Install)

enable_testing()
if(TAPEWIND_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(TAPEWIND_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
if(TAPEWIND_BUILD_TESTS)
  add_subdirectory(tests)
endif()
