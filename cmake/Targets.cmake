# How the project's own targets are built. Nothing here reaches a user's targets.

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER "")
  endif()
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
  message(FATAL_ERROR "tapewind's kernels need clang's vector types: build it with clang-cl")
endif()

# Takes g++'s spellings, which clang-cl wants marked.
function(tapewind_add_flags target)
  if(CMAKE_CXX_COMPILER_FRONTEND_VARIANT STREQUAL "MSVC")
    list(TRANSFORM ARGN PREPEND /clang:)
  endif()
  target_compile_options(${target} PRIVATE ${ARGN})
endfunction()

# For code that runs once, or only calls ops. More would cost build time and gain nothing.
function(tapewind_optimise_lightly target)
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
endfunction()

function(tapewind_set_warnings target)
  target_compile_features(${target} PRIVATE cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF CXX_SCAN_FOR_MODULES OFF)
  tapewind_add_flags(${target} -Wall -Wextra -Wpedantic)
  if(TAPEWIND_WARNINGS_AS_ERRORS)
    tapewind_add_flags(${target} -Werror)
  endif()
  if(WIN32)
    target_compile_definitions(${target} PRIVATE NOMINMAX _CRT_SECURE_NO_WARNINGS)
  endif()
  if(MINGW) # A unit may have more sections than a plain object file holds.
    target_compile_options(${target} PRIVATE -Wa,-mbig-obj)
  endif()
  # The scripts ask for a unity build, which compiles each target as one unit and so reads the
  # system's headers once. File-local names must therefore differ within a target.
  set_target_properties(${target} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  if(CMAKE_UNITY_BUILD) # g++ takes each included source for a header.
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  endif()
endfunction()

# Adds the object library tapewind_<name>, made of the files that match the patterns, to the library.
# Whatever else it needs at link time must also be linked to `tapewind` itself.
function(tapewind_add_layer name)
  set(layer tapewind_${name})
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(${layer} OBJECT ${sources})
  tapewind_set_warnings(${layer})
  set_target_properties(${layer} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  # Or bits would depend on where the compiler fuses a multiplication, as it may on any Arm.
  tapewind_add_flags(${layer} -ffp-contract=off)
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    target_compile_options(${layer} PRIVATE -fno-semantic-interposition)
    # g++ would have all copies of the library in a process share its inline variables. The kernels
    # have none that change.
    if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT name MATCHES "^cpu_")
      target_compile_options(${layer} PRIVATE -fno-gnu-unique)
    endif()
  endif()
  target_include_directories(${layer} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${layer} PRIVATE fmt::fmt)
  target_sources(tapewind PRIVATE $<TARGET_OBJECTS:${layer}>)
endfunction()
