add_library(tapewind_fuzz_targets STATIC targets.cpp)
tapewind_set_warnings(tapewind_fuzz_targets)
target_include_directories(tapewind_fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tapewind_fuzz_targets PUBLIC tapewind::tapewind PRIVATE fmt::fmt)
target_compile_options(tapewind_fuzz_targets PRIVATE -O0)

# scripts/fuzz sets this, in a build of its own with clang. Elsewhere the fuzzers are never built,
# but have compile commands for editors and clang-tidy.
if(TAPEWIND_FUZZ)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(tapewind_core PRIVATE ${sanitizers})
  foreach(readers tapewind_io tapewind_weights tapewind_onnx_load)
    target_compile_options(${readers} PRIVATE ${sanitizers} -fsanitize=fuzzer-no-link -O1 -g)
  endforeach()
  target_link_options(tapewind_fuzz_targets INTERFACE ${sanitizers} -fsanitize=fuzzer)
endif()
add_executable(fuzzer EXCLUDE_FROM_ALL main.cpp)
tapewind_set_warnings(fuzzer)
target_link_libraries(fuzzer PRIVATE tapewind_fuzz_targets)
