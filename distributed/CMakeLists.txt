# tapewind::distributed is a library of its own, so that only its users link MPI.
add_library(tapewind_distributed
  buckets.cpp channels.cpp consistency.cpp host_channel.cpp machine.cpp process_group.cpp
  reducer.cpp world.cpp)
add_library(tapewind::distributed ALIAS tapewind_distributed)
tapewind_set_warnings(tapewind_distributed)
set_target_properties(tapewind_distributed PROPERTIES
  EXPORT_NAME distributed POSITION_INDEPENDENT_CODE ON
  INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
if(NOT TAPEWIND_INSTALL)
  set_target_properties(tapewind_distributed PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
target_include_directories(tapewind_distributed PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(tapewind_distributed PRIVATE TAPEWIND_CUDA=$<BOOL:${TAPEWIND_HAS_CUDA}>)
find_package(Threads REQUIRED)
target_link_libraries(tapewind_distributed PUBLIC tapewind PRIVATE fmt::fmt Threads::Threads)

if(TAPEWIND_HAS_MPI)
  target_sources(tapewind_distributed PRIVATE mpi.cpp)
  target_link_libraries(tapewind_distributed PRIVATE MPI::MPI_CXX)
  # Never built. It gives the stand-in a compile command, for clang-tidy.
  add_library(tapewind_no_mpi OBJECT EXCLUDE_FROM_ALL no_mpi.cpp)
  tapewind_set_warnings(tapewind_no_mpi)
  target_include_directories(tapewind_no_mpi PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(tapewind_no_mpi PRIVATE tapewind)
else()
  target_sources(tapewind_distributed PRIVATE no_mpi.cpp)
endif()

if(TAPEWIND_HAS_CUDA)
  target_link_libraries(tapewind_distributed PRIVATE $<BUILD_INTERFACE:tapewind::cuda_headers>)
endif()

if(TAPEWIND_HAS_NCCL)
  target_sources(tapewind_distributed PRIVATE nccl_channel.cpp)
  target_include_directories(tapewind_distributed SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  target_compile_definitions(tapewind_distributed PRIVATE TAPEWIND_NCCL_FILE="${NCCL_LIBRARY}")
endif()
