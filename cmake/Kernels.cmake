# Each .cu file becomes a fat binary, embedded as iw::cuda::kernels::<file name>.
if(IS_DIRECTORY "${INDWELL_DEPS_DIR}")
  set(kernel_cache "${INDWELL_DEPS_DIR}/kernel-cache")
else()
  set(kernel_cache "${PROJECT_BINARY_DIR}/kernel-cache")
endif()
if(NOT INDWELL_NVCC OR NOT INDWELL_CUDA_ARCHS)
  message(STATUS "indwell: building without its own GPU kernels (no nvcc, or no architecture chosen)")
endif()

# indwell_embed_kernels(<variable> <file.cu>...): the C++ sources that hold these kernels.
function(indwell_embed_kernels variable)
  string(REPLACE ";" "," archs "${INDWELL_CUDA_ARCHS}")
  set(script "${PROJECT_SOURCE_DIR}/cmake/CompileKernel.cmake")
  set(sources "")
  foreach(kernel IN LISTS ARGN)
    cmake_path(GET kernel STEM name)
    set(stem "${PROJECT_BINARY_DIR}/kernels/${name}")
    add_custom_command(
      OUTPUT "${stem}.cpp"
      COMMAND "${CMAKE_COMMAND}" "-DNVCC=${INDWELL_NVCC}" "-DARCHS=${archs}" "-DSOURCE=${kernel}" "-DSTEM=${stem}"
              "-DROOT=${PROJECT_SOURCE_DIR}" "-DCACHE_DIR=${kernel_cache}" "-DAS_ARRAY=${MSVC}"
              "-DPORTABLE=${INDWELL_PORTABLE_KERNELS}" -P "${script}"
      DEPENDS "${kernel}" "${script}"
      DEPFILE "${stem}.d"
      COMMENT "Compiling kernels ${name}"
      VERBATIM)
    list(APPEND sources "${stem}.cpp")
  endforeach()
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()
