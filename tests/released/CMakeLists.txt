# Code as a user of release 0.1 may have written it. To build is to pass: nothing in it is called.
find_package(Eigen3 REQUIRED NO_MODULE)

add_executable(released_api autograd.cpp files.cpp main.cpp nn.cpp ops.cpp optim.cpp runtime.cpp
  tensors.cpp)
tapewind_set_warnings(released_api)
target_compile_options(released_api PRIVATE -O0)
target_link_libraries(released_api PRIVATE tapewind::distributed Eigen3::Eigen)
if(DLPACK_INCLUDE_DIR)
  target_sources(released_api PRIVATE dlpack.cpp)
  target_include_directories(released_api SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
endif()
if(MINGW)
  target_sources(released_api PRIVATE after_windows.cpp)
  set_source_files_properties(after_windows.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()
