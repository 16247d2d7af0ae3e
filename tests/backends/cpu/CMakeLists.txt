tapewind_add_test(cpu EVERY_ROUTE
  kernels/functions_test.cpp
  lowering/images_test.cpp lowering/map_test.cpp lowering/matmul_test.cpp
  lowering/recurrent_test.cpp lowering/reduce_test.cpp
  runtime/level_test.cpp runtime/thread_pool_test.cpp)

if(NOT on_gnu_linux)
  return()
endif()
get_target_property(levels tapewind_cpu TAPEWIND_LEVELS)
foreach(level IN LISTS levels)
  get_target_property(sources tapewind_cpu_${level} SOURCES)
  add_test(NAME cpu_symbols.${level}
    COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLEVEL=${level}
      "-DOBJECTS=$<TARGET_OBJECTS:tapewind_cpu_${level}>" "-DSOURCES=${sources}"
      -P ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.cmake)
endforeach()
