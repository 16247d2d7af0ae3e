tapewind_add_test(examples examples_test.cpp pretrained_test.cpp run.cpp)
target_link_libraries(test_examples PRIVATE tapewind_test_files)
target_compile_definitions(test_examples PRIVATE EXAMPLES_FOLDER="$<TARGET_FILE_DIR:tapewind-mnist>")
add_dependencies(test_examples
  tapewind-cartpole tapewind-cnn tapewind-crane tapewind-gpt tapewind-gpt2 tapewind-pinn
  tapewind-char-rnn tapewind-mnist tapewind-quickstart tapewind-resnet tapewind-rnn tapewind-softmax
  tapewind-gp tapewind-pedal tapewind-synth)
if(TAPEWIND_HAS_MPI)
  target_compile_definitions(test_examples PRIVATE
    MPIRUN_HERE="'${PROJECT_SOURCE_DIR}/tests/distributed/mpirun_here'")
  set_tests_properties(examples PROPERTIES ENVIRONMENT MPIRUN=${MPIEXEC_EXECUTABLE})
endif()
