# A project of its own, which uses an installed Coppice: cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(chat LANGUAGES CXX)

find_package(coppice 0.1 REQUIRED)
add_executable(chat chat.cpp)
target_compile_features(chat PRIVATE cxx_std_17)
target_link_libraries(chat PRIVATE coppice::coppice)
