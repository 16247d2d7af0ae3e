# protozero reads and writes protocol buffers, and is only headers, so the library needs nothing more to run.
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp)
mark_as_advanced(PROTOZERO_INCLUDE_DIR)
if(TAPEWIND_ONNX AND PROTOZERO_INCLUDE_DIR)
  tapewind_add_layer(onnx
    arrays.cpp elimination.cpp formula.cpp free_axes.cpp graph.cpp lowering.cpp operations.cpp
    ranges.cpp recurrent.cpp run.cpp save.cpp view.cpp)
  # A layer of its own, so that only a program which loads models links it.
  tapewind_add_layer(onnx_load load/*.cpp load/operators/*.cpp)
  foreach(layer tapewind_onnx tapewind_onnx_load)
    tapewind_optimise_lightly(${layer})
    target_include_directories(${layer} SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
  endforeach()
  # Never built. It gives the stand-in a compile command, for clang-tidy.
  add_library(tapewind_no_onnx OBJECT EXCLUDE_FROM_ALL absent.cpp)
  tapewind_set_warnings(tapewind_no_onnx)
  target_link_libraries(tapewind_no_onnx PRIVATE fmt::fmt)
  target_include_directories(tapewind_no_onnx PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
elseif(TAPEWIND_ONNX AND NOT TAPEWIND_ONNX STREQUAL "AUTO")
  message(FATAL_ERROR "TAPEWIND_ONNX needs protozero (Debian's libprotozero-dev)")
else()
  tapewind_add_layer(no_onnx absent.cpp)
endif()
