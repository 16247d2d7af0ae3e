tapewind_add_test(cpu EVERY_ROUTE
  functions_test.cpp images_test.cpp level_test.cpp map_test.cpp product_test.cpp
  recurrent_test.cpp reduce_test.cpp team_test.cpp)

get_target_property(levels tapewind_cpu TAPEWIND_LEVELS)
foreach(level IN LISTS levels)
  get_target_property(sources tapewind_cpu_${level} SOURCES)
  add_test(NAME cpu_symbols.${level}
    COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLEVEL=${level}
      "-DOBJECTS=$<TARGET_OBJECTS:tapewind_cpu_${level}>" "-DSOURCES=${sources}"
      -P ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.cmake)
endforeach()
