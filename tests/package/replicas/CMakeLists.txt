# A user's project that asks for the optional component. ../check.sh builds it.
cmake_minimum_required(VERSION 3.22)
project(replicas LANGUAGES CXX)

find_package(tapewind 0.1 REQUIRED COMPONENTS distributed)
add_executable(replicas main.cpp)
target_link_libraries(replicas PRIVATE tapewind::distributed)
