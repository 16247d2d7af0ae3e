# An overlay port, which builds the checkout that holds it.
get_filename_component(SOURCE_PATH "${CURRENT_PORT_DIR}/../../.." ABSOLUTE)

if(VCPKG_TARGET_IS_WINDOWS)
  vcpkg_check_linkage(ONLY_STATIC_LIBRARY)
  if(NOT VCPKG_TARGET_IS_MINGW)
    find_program(CLANG_CL clang-cl HINTS "$ENV{VCINSTALLDIR}/Tools/Llvm/x64/bin" REQUIRED)
    set(compiler "-DCMAKE_CXX_COMPILER=${CLANG_CL}")
  endif()
endif()

vcpkg_check_features(OUT_FEATURE_OPTIONS features FEATURES
  cuda TAPEWIND_CUDA mpi TAPEWIND_MPI onnx TAPEWIND_ONNX)
vcpkg_cmake_configure(SOURCE_PATH "${SOURCE_PATH}" OPTIONS ${features} ${compiler}
  -DCMAKE_UNITY_BUILD=ON -DTAPEWIND_BUILD_EXAMPLES=OFF -DTAPEWIND_BUILD_TESTS=OFF)
vcpkg_cmake_install()
vcpkg_cmake_config_fixup(CONFIG_PATH lib/cmake/tapewind)

file(REMOVE_RECURSE "${CURRENT_PACKAGES_DIR}/debug/include" "${CURRENT_PACKAGES_DIR}/debug/share")
vcpkg_install_copyright(FILE_LIST "${SOURCE_PATH}/LICENSE")
