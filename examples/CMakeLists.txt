if(MINGW)
  enable_language(RC)
endif()
find_package(CLI11 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_path(PCRE2_INCLUDE_DIR pcre2.h)
find_library(PCRE2_LIBRARY pcre2-8)
mark_as_advanced(PCRE2_INCLUDE_DIR PCRE2_LIBRARY)

add_library(tapewind_example_common STATIC
  common/curves.cpp common/digit.cpp common/metrics.cpp common/plot.cpp common/program.cpp
  common/progress.cpp common/ranks.cpp common/saving.cpp common/text.cpp)
tapewind_set_warnings(tapewind_example_common)
tapewind_optimise_lightly(tapewind_example_common)
target_link_libraries(tapewind_example_common PUBLIC tapewind::distributed PRIVATE CLI11::CLI11)
# CLI11 takes long to optimise, and runs once.
set_source_files_properties(common/program.cpp PROPERTIES COMPILE_OPTIONS -O0)

# Builds and installs <name>.cpp as tapewind-<name>.
function(tapewind_add_example name)
  add_executable(tapewind-${name} ${name}.cpp ${ARGN})
  tapewind_set_warnings(tapewind-${name})
  target_link_libraries(tapewind-${name} PRIVATE tapewind_example_common)
  if(MINGW)
    target_sources(tapewind-${name} PRIVATE common/utf8.rc)
  elseif(WIN32)
    target_sources(tapewind-${name} PRIVATE common/utf8.manifest)
  endif()
  if(NOT TAPEWIND_INSTALL)
    return()
  endif()
  # The libraries may be outside the loader's own path.
  set_target_properties(tapewind-${name} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
    INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
  install(TARGETS tapewind-${name})
endfunction()

tapewind_add_example(cartpole)
tapewind_add_example(cnn)
tapewind_add_example(crane)
tapewind_add_example(gp)
tapewind_add_example(mnist)
tapewind_add_example(pedal)
tapewind_add_example(pinn)
tapewind_add_example(resnet)
tapewind_add_example(rnn)
tapewind_add_example(softmax)
tapewind_add_example(synth)

if(PCRE2_INCLUDE_DIR AND PCRE2_LIBRARY)
  tapewind_add_example(gpt2 common/tokenizer.cpp)
  target_include_directories(tapewind-gpt2 SYSTEM PRIVATE ${PCRE2_INCLUDE_DIR})
  target_link_libraries(tapewind-gpt2 PRIVATE nlohmann_json::nlohmann_json ${PCRE2_LIBRARY})
endif()

# The language models carry the documentation as their default text, so that they need no file once
# installed.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
add_custom_command(OUTPUT documentation.cpp
  COMMAND ${CMAKE_COMMAND} "-DPAGES=${pages}" -P ${CMAKE_CURRENT_SOURCE_DIR}/common/embed.cmake
  DEPENDS ${pages} common/embed.cmake
  COMMENT "Embedding the documentation" VERBATIM)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/documentation.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)
add_library(tapewind_documentation OBJECT ${CMAKE_CURRENT_BINARY_DIR}/documentation.cpp)
tapewind_add_example(char-rnn $<TARGET_OBJECTS:tapewind_documentation>)
tapewind_add_example(gpt $<TARGET_OBJECTS:tapewind_documentation>)

# The README's program.
add_executable(tapewind-quickstart quickstart.cpp)
tapewind_set_warnings(tapewind-quickstart)
target_link_libraries(tapewind-quickstart PRIVATE tapewind::tapewind)

add_executable(tapewind-tutorial manual/tutorial.cpp)
tapewind_set_warnings(tapewind-tutorial)
target_link_libraries(tapewind-tutorial PRIVATE tapewind::tapewind)

if(TAPEWIND_BUILD_TESTS)
  add_test(NAME tutorial COMMAND tapewind-tutorial)

  # The other pages' code is compiled, and never linked.
  find_package(Eigen3 REQUIRED NO_MODULE)
  add_library(tapewind_manual OBJECT manual/fragments.cpp)
  tapewind_set_warnings(tapewind_manual)
  target_link_libraries(tapewind_manual PRIVATE tapewind::tapewind Eigen3::Eigen)
  target_compile_options(tapewind_manual PRIVATE -O0)
endif()
