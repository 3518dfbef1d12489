cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

if(FROM_GIT)
  include(FetchContent)
  FetchContent_Declare(indwell GIT_REPOSITORY "${FROM_GIT}" GIT_TAG main)
  FetchContent_MakeAvailable(indwell)
else()
  find_package(indwell REQUIRED)
endif()

add_executable(app queued_runs.cpp)
target_compile_features(app PRIVATE cxx_std_20)
target_link_libraries(app PRIVATE indwell::indwell)
