# A user's project. ../check.sh and scripts/release-check build it from outside the checkout.
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES CXX)
set(own_settings "${CMAKE_BUILD_TYPE} ${CMAKE_CXX_FLAGS} ${CMAKE_CXX_COMPILER_LAUNCHER}")

if(FROM_GIT)
  include(FetchContent)
  FetchContent_Declare(tapewind GIT_REPOSITORY ${FROM_GIT} GIT_TAG ${AT_COMMIT})
  FetchContent_MakeAvailable(tapewind)
elseif(FROM_FOLDER)
  add_subdirectory(${FROM_FOLDER} tapewind)
else()
  find_package(tapewind 0.1 REQUIRED)
endif()

find_package(Eigen3 REQUIRED NO_MODULE)
add_executable(user main.cpp)
target_link_libraries(user PRIVATE tapewind::tapewind Eigen3::Eigen)
# An Eigen that is unlike the library's in instructions, alignment and storage order.
target_compile_options(user PRIVATE -O0 -march=native)
target_compile_definitions(user PRIVATE EIGEN_DEFAULT_TO_ROW_MAJOR EIGEN_MAX_ALIGN_BYTES=128)

get_target_property(options tapewind::tapewind INTERFACE_COMPILE_OPTIONS)
get_target_property(definitions tapewind::tapewind INTERFACE_COMPILE_DEFINITIONS)
if(options OR definitions OR NOT own_settings STREQUAL
    "${CMAKE_BUILD_TYPE} ${CMAKE_CXX_FLAGS} ${CMAKE_CXX_COMPILER_LAUNCHER}")
  message(FATAL_ERROR "tapewind has changed how this project is compiled")
endif()
if(TARGET tapewind_testing OR TARGET tapewind-mnist OR TARGET tapewind-bench)
  message(FATAL_ERROR "tapewind has added its tests, examples or benchmarks to this project")
endif()
