# Builds the C example against an installed Gimbal.
cmake_minimum_required(VERSION 3.22)
project(classify C)

find_package(gimbal REQUIRED)
add_executable(classify classify.c)
target_link_libraries(classify PRIVATE gimbal::gimbal)
