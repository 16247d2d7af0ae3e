# What the toolchains share. scripts/cross puts the target's libraries in this prefix.
get_filename_component(platform ${CMAKE_PARENT_LIST_FILE} NAME_WE)
get_filename_component(cross_folder ${CMAKE_CURRENT_LIST_DIR}/../../build/cross ABSOLUTE)
list(APPEND CMAKE_FIND_ROOT_PATH ${cross_folder}/${platform})
list(APPEND CMAKE_PREFIX_PATH ${cross_folder}/${platform})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()

# Zig is clang, with libc++ and the headers of each system.
macro(use_zig target)
  find_program(ZIG zig HINTS ${cross_folder}/python/ziglang REQUIRED)
  set(CMAKE_C_COMPILER ${ZIG} cc -target ${target})
  set(CMAKE_CXX_COMPILER ${ZIG} c++ -target ${target})
  set(CMAKE_CXX_COMPILER_LAUNCHER env CACHE STRING "Zig has a cache of its own")
  foreach(language C CXX)
    # Unlike clang, it turns both on unasked.
    set(CMAKE_${language}_FLAGS_INIT "-g0 -fno-sanitize=undefined")
    set(CMAKE_${language}_ARCHIVE_CREATE "${ZIG} ar qcs <TARGET> <OBJECTS>")
    set(CMAKE_${language}_ARCHIVE_APPEND "${ZIG} ar qs <TARGET> <OBJECTS>")
    set(CMAKE_${language}_ARCHIVE_FINISH "")
  endforeach()
endmacro()
