find_package(nlohmann_json REQUIRED)

tapewind_add_test(inspect memory_test.cpp profiler_test.cpp tape_test.cpp)
target_link_libraries(test_inspect PRIVATE nlohmann_json::nlohmann_json)
