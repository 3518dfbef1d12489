# Runs ONNX Runtime's real CUDA provider over the recording driver, where its package has been fetched.
file(GLOB provider "${INDWELL_DEPS_DIR}/onnxruntime-gpu-*/libonnxruntime_providers_cuda.so")
if(WIN32 OR NOT provider OR NOT TARGET indwell-recording-driver)
  return()
endif()
list(GET provider -1 provider)
cmake_path(GET provider PARENT_PATH provider_folder)

add_custom_command(
  OUTPUT stubs.c versions.map
  COMMAND "${INDWELL_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/stubs.py" "${provider}" "${CMAKE_CURRENT_BINARY_DIR}"
  DEPENDS stubs.py "${provider}"
  VERBATIM)
add_library(indwell-recording-runtime SHARED runtime.cpp stubs.c)
target_link_libraries(indwell-recording-runtime PRIVATE indwell-recording-driver)
target_link_options(indwell-recording-runtime PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map")

set(stand_ins "${CMAKE_CURRENT_BINARY_DIR}/stand-ins")
file(MAKE_DIRECTORY "${stand_ins}")
foreach(name cuda.so.1 cudart.so.13 cublas.so.13 cublasLt.so.13 curand.so.10 cudnn.so.9)
  file(CREATE_LINK "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libindwell-recording-runtime.so" "${stand_ins}/lib${name}" SYMBOLIC)
endforeach()

indwell_test_program(indwell-provider-checks checks indwell indwell-recording-driver)
add_dependencies(indwell-provider-checks indwell-recording-runtime)
set(environment "INDWELL_CUDA_DRIVER=$<TARGET_FILE:indwell-recording-driver>" "INDWELL_ONNXRUNTIME=${provider_folder}"
                "INDWELL_LIBRARY_PATH=${stand_ins}" "LD_LIBRARY_PATH=${stand_ins}")
set_tests_properties(indwell-provider-checks PROPERTIES ENVIRONMENT "${environment};INDWELL_EXECUTOR=onnxruntime")

if(INDWELL_BUILD_PYTHON)
  # Here the real onnxruntime module is the CPU's, and so is another copy than the one that loads the provider.
  indwell_pytest(compat-on-provider "${PROJECT_SOURCE_DIR}/tests/compat/gpu")
  set_property(TEST compat-on-provider APPEND PROPERTY ENVIRONMENT ${environment} INDWELL_EXECUTOR=onnxruntime
                                                       INDWELL_REQUIRE_GPU=1)
  if(NOT INDWELL_SANITIZE MATCHES "thread") # which has no emulator
    indwell_pytest(regions "${CMAKE_CURRENT_SOURCE_DIR}")
    set_property(TEST regions APPEND PROPERTY ENVIRONMENT ${environment} INDWELL_REQUIRE_GPU=1)
  endif()
endif()
