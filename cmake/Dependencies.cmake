# Everything here is headers only: the library links nothing but the C++ runtime.
set(INDWELL_DEPS_DIR "${PROJECT_SOURCE_DIR}/.deps" CACHE PATH "Where ./dev setup puts what it downloads")
set(ONNXRUNTIME_ROOT "" CACHE PATH "An ONNX Runtime of your own (1.24 or later), with include/ and lib/")

find_package(Threads REQUIRED)

# indwell_fetch(<what>): runs one step of ./dev setup, for builds that did not start with it.
function(indwell_fetch what)
  if(INDWELL_FETCH AND CMAKE_HOST_LINUX AND INDWELL_DEPS_DIR STREQUAL "${PROJECT_SOURCE_DIR}/.deps")
    find_program(INDWELL_FETCH_PYTHON python3 NO_CMAKE_FIND_ROOT_PATH REQUIRED)
    execute_process(COMMAND "${CMAKE_COMMAND}" -E env --unset=PYTHONPATH
                            "${INDWELL_FETCH_PYTHON}" "${PROJECT_SOURCE_DIR}/dev" setup --only ${what})
  endif()
endfunction()

# sm_89 runs the code for sm_86, which unlike that for sm_80 uses the doubled float32 units of both.
set(default_archs "75;80;86;90;100;120")
if(DEFINED ENV{INDWELL_CUDA_ARCHS})
  set(default_archs "$ENV{INDWELL_CUDA_ARCHS}")
endif()
set(INDWELL_CUDA_ARCHS "${default_archs}" CACHE STRING "GPU architectures; the last also gets PTX, unless it ends in -real. Empty: no kernels")

# The sources need CUDA 13, so an older toolkit is passed over.
function(indwell_check_nvcc result nvcc)
  execute_process(COMMAND "${nvcc}" --version OUTPUT_VARIABLE text ERROR_QUIET)
  if(NOT text MATCHES "release ([0-9]+)" OR CMAKE_MATCH_1 LESS 13)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
function(indwell_check_cuda_header result folder)
  file(STRINGS "${folder}/cuda.h" line REGEX "^#define CUDA_VERSION ")
  if(NOT line MATCHES "([0-9]+)" OR CMAKE_MATCH_1 LESS 13000)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

set(nvcc_places VALIDATOR indwell_check_nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATH_SUFFIXES bin
                PATHS /usr/local/cuda "${INDWELL_DEPS_DIR}/cuda-compiler/nvidia/cu13")
find_program(INDWELL_NVCC nvcc ${nvcc_places})
if(NOT INDWELL_NVCC AND INDWELL_CUDA_ARCHS)
  indwell_fetch(cuda-compiler)
  find_program(INDWELL_NVCC nvcc ${nvcc_places})
endif()
if(INDWELL_NVCC)
  file(REAL_PATH "${INDWELL_NVCC}" toolkit)
  cmake_path(GET toolkit PARENT_PATH toolkit)
  cmake_path(GET toolkit PARENT_PATH toolkit)
endif()

# indwell_headers(<name> <file> [find_path options]): the target indwell_<name>, for the folder that holds <file>.
function(indwell_headers name file)
  string(TOUPPER "INDWELL_${name}_INCLUDE_DIR" variable)
  find_path(${variable} "${file}" ${ARGN} NO_CMAKE_FIND_ROOT_PATH)
  if(NOT ${variable} AND name MATCHES "^(onnxruntime|cuda)$")
    indwell_fetch(${name}-headers)
    find_path(${variable} "${file}" ${ARGN} NO_CMAKE_FIND_ROOT_PATH)
  endif()
  if(NOT ${variable})
    message(FATAL_ERROR "<${file}> was not found. Run ./dev setup, or set ${variable} to its folder. On Debian and "
                        "Ubuntu: apt install libfmt-dev nlohmann-json3-dev libprotozero-dev libcli11-dev")
  endif()
  add_library(indwell_${name} INTERFACE)
  set(folder "${${variable}}")
  if(CMAKE_CROSSCOMPILING AND folder STREQUAL "/usr/include")
    # The build machine's C library is in that folder too, and must stay out of a cross build.
    string(REGEX REPLACE "/.*" "" top "${file}")
    set(folder "${PROJECT_BINARY_DIR}/host-headers")
    file(MAKE_DIRECTORY "${folder}")
    file(CREATE_LINK "/usr/include/${top}" "${folder}/${top}" SYMBOLIC)
  endif()
  target_include_directories(indwell_${name} SYSTEM INTERFACE "${folder}")
endfunction()

indwell_headers(onnxruntime onnxruntime_c_api.h
                HINTS "${ONNXRUNTIME_ROOT}/include" "${INDWELL_DEPS_DIR}/onnxruntime-headers"
                PATH_SUFFIXES onnxruntime onnxruntime/core/session)
set(cuda_hints "${toolkit}/include" "${INDWELL_DEPS_DIR}/cuda-headers/nvidia/cu13/include")
indwell_headers(cuda cuda.h VALIDATOR indwell_check_cuda_header HINTS ${cuda_hints})
indwell_headers(nvtx nvtx3/nvToolsExt.h HINTS ${cuda_hints})
indwell_headers(fmt fmt/core.h PATHS /usr/include)
indwell_headers(json nlohmann/json.hpp PATHS /usr/include)
indwell_headers(protozero protozero/pbf_reader.hpp PATHS /usr/include)
if(INDWELL_BUILD_CLI OR INDWELL_BUILD_TESTS)
  indwell_headers(cli11 CLI/CLI.hpp PATHS /usr/include)
endif()
target_link_libraries(indwell_cuda INTERFACE indwell_nvtx)

# For programs. The library formats in src/core/error.cpp alone, and its other files need only declarations.
add_library(indwell_fmt_header_only INTERFACE)
target_link_libraries(indwell_fmt_header_only INTERFACE indwell_fmt)
target_compile_definitions(indwell_fmt_header_only INTERFACE FMT_HEADER_ONLY)

# indwell looks in indwell-runtime/ beside itself. Links there let the build tree run with no environment set.
if(NOT CMAKE_CROSSCOMPILING AND NOT WIN32)
  if(ONNXRUNTIME_ROOT)
    file(GLOB runtime "${ONNXRUNTIME_ROOT}/lib*/libonnxruntime*.so*")
  else()
    file(GLOB runtime CONFIGURE_DEPENDS "${INDWELL_DEPS_DIR}/runtime/*.so*")
  endif()
  set(folder "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/indwell-runtime")
  file(GLOB stale "${folder}/*")
  foreach(link IN LISTS stale)
    if(IS_SYMLINK "${link}")
      file(REMOVE "${link}")
    endif()
  endforeach()
  foreach(library IN LISTS runtime)
    cmake_path(GET library FILENAME name)
    file(MAKE_DIRECTORY "${folder}")
    file(CREATE_LINK "${library}" "${folder}/${name}" SYMBOLIC)
  endforeach()
endif()
