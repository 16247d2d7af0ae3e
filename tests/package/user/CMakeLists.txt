# A user's project, built against the installed package by ../check.sh.
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES CXX)

find_package(tapewind 0.1 REQUIRED)
add_executable(user main.cpp)
target_link_libraries(user PRIVATE tapewind::tapewind)
