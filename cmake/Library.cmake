indwell_glob(library_sources "${PROJECT_SOURCE_DIR}/src/*.cpp" "${PROJECT_SOURCE_DIR}/src/*.c")
indwell_glob(kernels "${PROJECT_SOURCE_DIR}/src/*.cu")
indwell_embed_kernels(kernel_sources ${kernels})

# The unit tests link these objects directly, to reach what the shared library hides.
add_library(indwell_objects OBJECT ${library_sources} ${kernel_sources})
target_include_directories(indwell_objects PUBLIC src include)
target_compile_definitions(indwell_objects PUBLIC INDWELL_BUILDING INDWELL_VERSION_STRING="${PROJECT_VERSION}")
target_link_libraries(indwell_objects PUBLIC indwell_onnxruntime indwell_cuda indwell_fmt indwell_json
                                             indwell_protozero Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(indwell_objects PROPERTIES C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden
                                                 VISIBILITY_INLINES_HIDDEN ON)
set_source_files_properties(src/core/error.cpp PROPERTIES COMPILE_DEFINITIONS FMT_HEADER_ONLY)
indwell_precompile(indwell_objects <fmt/core.h>)
set_source_files_properties(${kernel_sources} src/core/error.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

set(kernel_architectures "")
if(INDWELL_NVCC)
  string(REGEX MATCHALL "[0-9]+" kernel_architectures "${INDWELL_CUDA_ARCHS}")
  list(JOIN kernel_architectures "," kernel_architectures)
endif()
set_source_files_properties(src/cuda/kernel_support.cpp PROPERTIES COMPILE_DEFINITIONS
                            "INDWELL_KERNEL_ARCHITECTURES=${kernel_architectures}")

# Its loops are written for the compiler to vectorise. No result depends on these options.
if(NOT MSVC AND NOT INDWELL_SANITIZE)
  set_source_files_properties(src/image/cpu/rows.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
endif()

# ONNX Runtime accepts any session option silently, so indwell checks the keys against its header.
get_target_property(onnxruntime_includes indwell_onnxruntime INTERFACE_INCLUDE_DIRECTORIES)
file(READ "${onnxruntime_includes}/onnxruntime_session_options_config_keys.h" config_header)
string(REGEX MATCHALL "=[ \r\n]*\"[a-z0-9_]+\\.[a-z0-9_.]+\"" config_keys "${config_header}")
string(REGEX REPLACE "[=; \r\n\"]+" " " config_keys "${config_keys}")
set_source_files_properties(src/ort/session_options.cpp PROPERTIES COMPILE_DEFINITIONS
                            "INDWELL_ORT_CONFIG_KEYS=\"${config_keys}\"")

add_library(indwell SHARED)
add_library(indwell::indwell ALIAS indwell)
target_link_libraries(indwell PRIVATE indwell_objects)
target_include_directories(indwell PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
                                          "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
set_target_properties(indwell PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
if(WIN32)
  set_target_properties(indwell PROPERTIES PREFIX "")
  if(MINGW) # refuses GNU's extensions, which MSVC lacks
    target_compile_options(indwell_objects PRIVATE -pedantic-errors)
  endif()
else()
  set(exports "${PROJECT_SOURCE_DIR}/cmake/exports.map")
  target_link_options(indwell PRIVATE "LINKER:--version-script=${exports}" "LINKER:-z,nodelete"
                                      "LINKER:-Bsymbolic-functions")
  set_target_properties(indwell PROPERTIES LINK_DEPENDS "${exports}")
  if(NOT INDWELL_SANITIZE)
    target_link_options(indwell PRIVATE "LINKER:--no-undefined")
  endif()
endif()
