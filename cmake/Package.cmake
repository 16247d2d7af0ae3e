# `cpack` makes a .deb and a tarball of what `cmake --install` gives.
set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The tapewind project")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_PACKAGE_DESCRIPTION
  "Trains neural networks inside a C++ program: headers, library and example programs.")
set(CPACK_STRIP_FILES ON)
set(CPACK_SOURCE_IGNORE_FILES "/build[^/]*/" "/[.]git/")
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS libzip-dev) # It is loaded at run time, which dpkg cannot see.
if(NOT BUILD_SHARED_LIBS) # A user's program links these itself.
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libfmt-dev, zlib1g-dev")
endif()

include(CPack)
