# Writes documentation.cpp, which holds the text of the files PAGES.
set(bytes "")
foreach(page IN LISTS PAGES)
  file(READ "${page}" digits HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," characters "${digits}")
  string(APPEND bytes "${characters}\n")
endforeach()
file(WRITE documentation.cpp
  "namespace example {\n"
  "const char* documentation() {\n  static const char text[] = {${bytes}0};\n  return text;\n}\n"
  "}\n")
