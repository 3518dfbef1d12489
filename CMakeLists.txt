cmake_minimum_required(VERSION 3.25)
project(indwell VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Runs ONNX models inside applications that own the GPU")

# Defaults for this machine alone, such as a single GPU architecture.
include("${PROJECT_SOURCE_DIR}/.deps/local.cmake" OPTIONAL)

option(INDWELL_BUILD_CLI "Build the indwell command" ON)
option(INDWELL_BUILD_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(INDWELL_WERROR "Treat compiler warnings as errors" OFF)
set(INDWELL_SANITIZE "" CACHE STRING "Sanitizers, as given to -fsanitize=")

include(GNUInstallDirs)
include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Kernels.cmake)
include(cmake/Library.cmake)

if(INDWELL_BUILD_CLI)
  add_subdirectory(cli)
endif()
if(INDWELL_BUILD_TESTS)
  include(cmake/Testing.cmake)
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
