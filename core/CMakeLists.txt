find_package(Threads REQUIRED)

tapewind_add_layer(core instructions/*.cpp support/*.cpp tape/*.cpp values/*.cpp)
if(MINGW)
  tapewind_add_layer(platform platform/mingw.cpp platform/processors.cpp platform/windows.cpp)
elseif(WIN32)
  tapewind_add_layer(platform platform/processors.cpp platform/windows.cpp)
else()
  tapewind_add_layer(platform platform/processors.cpp platform/posix.cpp)
endif()
target_link_libraries(tapewind PRIVATE Threads::Threads ${CMAKE_DL_LIBS}
  $<$<PLATFORM_ID:Windows>:synchronization>)
