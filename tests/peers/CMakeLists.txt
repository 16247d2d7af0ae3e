add_executable(file_tool file_tool.cpp)
tapewind_set_warnings(file_tool)
target_link_libraries(file_tool PRIVATE tapewind::tapewind)
target_compile_options(file_tool PRIVATE -O0)

add_test(NAME peers.files COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh "numpy safetensors torch"
  ${CMAKE_CURRENT_SOURCE_DIR}/files_test.py $<TARGET_FILE:file_tool>)
set_tests_properties(peers.files PROPERTIES SKIP_RETURN_CODE 77)

if(TARGET tapewind_onnx)
  add_executable(onnx_models onnx_models.cpp)
  tapewind_set_warnings(onnx_models)
  target_link_libraries(onnx_models PRIVATE tapewind_testing)
  add_test(NAME peers.onnx COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh "onnx onnxruntime safetensors"
    ${CMAKE_CURRENT_SOURCE_DIR}/onnx_test.py $<TARGET_FILE:onnx_models> $<TARGET_FILE:test_op_table>)
  set_tests_properties(peers.onnx PROPERTIES SKIP_RETURN_CODE 77)
endif()
