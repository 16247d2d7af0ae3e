find_package(Eigen3 REQUIRED NO_MODULE)
if(Eigen3_VERSION VERSION_LESS 3.4)
  message(FATAL_ERROR "tapewind needs Eigen 3.4 or later, and found ${Eigen3_VERSION}")
endif()

tapewind_add_layer(cpu *.cpp lowering/*.cpp plan/*.cpp runtime/*.cpp)
tapewind_add_layer(linalg linalg/*.cpp)
tapewind_add_flags(tapewind_linalg -fno-math-errno)

# One copy of kernels/, for the instruction set that the further arguments switch on. The linker
# keeps one definition of each inline function, whatever it was compiled for, so Eigen is renamed,
# and the files are optimised in every build type, which leaves no call to the standard library's.
function(tapewind_add_cpu_level level)
  tapewind_add_layer(cpu_${level} kernels/*.cpp)
  target_link_libraries(tapewind_cpu_${level} PRIVATE Eigen3::Eigen)
  target_compile_definitions(tapewind_cpu_${level} PRIVATE
    TAPEWIND_LEVEL=${level} Eigen=tapewind_eigen_${level} EIGEN_FAST_MATH=0 EIGEN_NO_DEBUG
    $<$<PLATFORM_ID:Darwin>:_REENTRANT>) # For lgamma_r.
  tapewind_add_flags(tapewind_cpu_${level} ${ARGN} -O2 -fno-math-errno)
  target_compile_options(tapewind_cpu_${level} PRIVATE
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized -Wno-ignored-attributes>
    $<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed> # Instrumented loops do not unroll.
    # clang's flatten inlines only one call deep, and vectors must stay in registers throughout.
    # Debug builds go without, since sanitizers would have to instrument every copy.
    "$<$<AND:$<CXX_COMPILER_ID:Clang,AppleClang>,$<NOT:$<CONFIG:Debug>>>:SHELL:-mllvm -inline-threshold=3000>")
  if(ARGN AND MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # On Windows g++ spills wide vectors as if the stack were aligned for them.
    target_compile_options(tapewind_cpu_${level} PRIVATE -Wa,-muse-unaligned-vector-move)
  endif()
  set_property(TARGET tapewind_cpu APPEND PROPERTY TAPEWIND_LEVELS ${level})
endfunction()

tapewind_add_cpu_level(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  tapewind_add_cpu_level(avx2 -mavx2 -mfma -mf16c)
  tapewind_add_cpu_level(avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma -mf16c)
endif()
