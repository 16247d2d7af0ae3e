add_executable(file_tool file_tool.cpp)
tapewind_set_warnings(file_tool)
target_link_libraries(file_tool PRIVATE tapewind::tapewind)
target_compile_options(file_tool PRIVATE -O0)

foreach(name files weights)
  add_test(NAME peers.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh "numpy safetensors torch"
    ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py $<TARGET_FILE:file_tool>)
  set_tests_properties(peers.${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

add_executable(index_tool index_tool.cpp)
tapewind_set_warnings(index_tool)
target_link_libraries(index_tool PRIVATE tapewind::tapewind)
target_compile_options(index_tool PRIVATE -O0)
add_test(NAME peers.indexing COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh numpy
  ${CMAKE_CURRENT_SOURCE_DIR}/indexing_test.py $<TARGET_FILE:index_tool>)
set_tests_properties(peers.indexing PROPERTIES SKIP_RETURN_CODE 77)

find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
# Python cannot load a library that is built with a sanitizer.
if(DLPACK_INCLUDE_DIR AND NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  add_library(dlpack_bridge MODULE dlpack_bridge.cpp)
  tapewind_set_warnings(dlpack_bridge)
  target_link_libraries(dlpack_bridge PRIVATE tapewind::tapewind)
  target_include_directories(dlpack_bridge SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
  target_compile_options(dlpack_bridge PRIVATE -O0)
  add_test(NAME peers.dlpack COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh "numpy torch"
    ${CMAKE_CURRENT_SOURCE_DIR}/dlpack_test.py $<TARGET_FILE:dlpack_bridge>)
  set_tests_properties(peers.dlpack PROPERTIES SKIP_RETURN_CODE 77)
endif()

if(TARGET tapewind_onnx)
  add_executable(onnx_models onnx_models.cpp)
  tapewind_set_warnings(onnx_models)
  target_link_libraries(onnx_models PRIVATE tapewind_testing)
  add_executable(onnx_runner onnx_runner.cpp)
  tapewind_set_warnings(onnx_runner)
  target_link_libraries(onnx_runner PRIVATE tapewind::tapewind fmt::fmt)
  target_compile_options(onnx_runner PRIVATE -O0)

  set(python ${CMAKE_CURRENT_SOURCE_DIR}/run.sh "onnx onnxruntime safetensors torch")
  add_test(NAME peers.onnx COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/onnx_test.py
    $<TARGET_FILE:onnx_runner> $<TARGET_FILE:onnx_models> $<TARGET_FILE:test_op_table>)
  add_test(NAME peers.onnx_import COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/onnx_import_test.py
    $<TARGET_FILE:onnx_runner>)
  add_test(NAME peers.onnx_nodes COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/onnx_nodes_check.py
    $<TARGET_FILE:onnx_runner> 400)
  set_tests_properties(peers.onnx peers.onnx_import peers.onnx_nodes PROPERTIES SKIP_RETURN_CODE 77)
endif()
