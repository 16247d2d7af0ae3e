# zlib's own build insists on a shared library too, from files that Debian leaves out.
cmake_minimum_required(VERSION 3.22)
project(zlib C)
file(GLOB sources ${SOURCES}/*.c)
add_library(z STATIC ${sources})
target_compile_definitions(z PRIVATE HAVE_UNISTD_H fdopen=fdopen) # It takes macOS for Mac OS 9.
target_compile_options(z PRIVATE -w)
install(TARGETS z)
install(FILES ${SOURCES}/zconf.h ${SOURCES}/zlib.h TYPE INCLUDE)
