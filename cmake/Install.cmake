# What `cmake --install` gives: the headers, the library, and the package for find_package.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tapewind)

install(DIRECTORY include/tapewind TYPE INCLUDE)
install(FILES CONTRIBUTING.md LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(TARGETS tapewind EXPORT tapewind INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT tapewind NAMESPACE tapewind:: FILE tapewindTargets.cmake
  DESTINATION ${package_folder})
install(TARGETS tapewind_distributed EXPORT tapewind_distributed)
install(EXPORT tapewind_distributed NAMESPACE tapewind:: FILE tapewindDistributedTargets.cmake
  DESTINATION ${package_folder})

get_target_property(library_type tapewind TYPE)
configure_package_config_file(cmake/tapewindConfig.cmake.in tapewindConfig.cmake
  INSTALL_DESTINATION ${package_folder})
write_basic_package_version_file(tapewindConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/tapewindConfig.cmake
  ${PROJECT_BINARY_DIR}/tapewindConfigVersion.cmake
  DESTINATION ${package_folder})
