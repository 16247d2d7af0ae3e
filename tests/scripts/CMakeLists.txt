foreach(name find_mnist find_model check_docs check_includes)
  add_test(NAME scripts.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.sh)
  set_tests_properties(scripts.${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
