find_package(Eigen3 REQUIRED NO_MODULE)

add_executable(tapewind-write-shipped write.cpp)
tapewind_set_warnings(tapewind-write-shipped)
target_link_libraries(tapewind-write-shipped PRIVATE tapewind::tapewind)

set(models lstm.c lstm_weights.c mlp.c mlp_weights.c)
add_custom_command(OUTPUT ${models} COMMAND tapewind-write-shipped DEPENDS tapewind-write-shipped)
set_source_files_properties(${models} PROPERTIES LANGUAGE CXX)

add_executable(tapewind-shipped time.cpp ${models})
set_target_properties(tapewind-shipped PROPERTIES UNITY_BUILD OFF)
tapewind_set_warnings(tapewind-shipped)
target_compile_options(tapewind-shipped PRIVATE -O3 -march=native)
target_link_libraries(tapewind-shipped PRIVATE Eigen3::Eigen)

if(TAPEWIND_BUILD_TESTS)
  add_test(NAME bench.shipped COMMAND tapewind-shipped)
endif()
