# Small libraries to find, fail to find, and redirect. Those in one subfolder of bin/fixtures cannot see the others.
function(indwell_fixture name source subfolder)
  set(folder "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/fixtures/${subfolder}")
  add_library(fixture-${name} SHARED ${source})
  target_link_libraries(fixture-${name} PRIVATE ${ARGN})
  set_target_properties(fixture-${name} PROPERTIES OUTPUT_NAME ${name} PREFIX lib WINDOWS_EXPORT_ALL_SYMBOLS ON
                        LIBRARY_OUTPUT_DIRECTORY "${folder}" RUNTIME_OUTPUT_DIRECTORY "${folder}")
  add_dependencies(indwell-unit-tests fixture-${name})
endfunction()

indwell_fixture(exporter exporter.c imports)
foreach(name now lazy bystander)
  indwell_fixture(${name} importer.c imports fixture-exporter)
endforeach()
if(WIN32 AND TARGET indwell-cli)
  # The Python tests do not run against a cross build, so this stands for them.
  set(model "${PROJECT_BINARY_DIR}/test-models/mödel 模型.onnx")
  add_test(NAME cli-copy-model COMMAND "${CMAKE_COMMAND}" -E copy "${PROJECT_BINARY_DIR}/test-models/add_one.onnx" "${model}")
  add_test(NAME cli-utf8-path COMMAND indwell-cli bench "${model}" --device cpu --seconds 0)
  set_tests_properties(cli-copy-model PROPERTIES FIXTURES_SETUP utf8-model)
  set_tests_properties(cli-utf8-path PROPERTIES FIXTURES_REQUIRED utf8-model)
endif()
if(WIN32)
  if(EXISTS "${INDWELL_DEPS_DIR}/vulkan-headers/include")
    add_library(indwell_vulkan_header OBJECT vulkan_header.cpp)
    target_include_directories(indwell_vulkan_header SYSTEM PRIVATE "${INDWELL_DEPS_DIR}/vulkan-headers/include")
    target_link_libraries(indwell_vulkan_header PRIVATE indwell)
  endif()
  return()
endif()
target_link_options(fixture-now PRIVATE LINKER:-z,now,-z,relro)
target_link_options(fixture-lazy PRIVATE LINKER:-z,lazy)

indwell_fixture(onnxruntime old_runtime.c old)

# A provider built for a CUDA 99, which no machine has.
foreach(name cublas cudnn)
  indwell_fixture(${name} exporter.c nvidia/${name}/lib)
  set_target_properties(fixture-${name} PROPERTIES SOVERSION 99)
endforeach()
indwell_fixture(onnxruntime_providers_cuda importer.c provider fixture-cublas fixture-cudnn)
target_link_options(fixture-onnxruntime_providers_cuda PRIVATE LINKER:--no-as-needed)
set_target_properties(fixture-onnxruntime_providers_cuda PROPERTIES SKIP_BUILD_RPATH ON)

# A real plugin provider. It accepts only Intel's processors, so one is emulated. ./dev test fetches both.
if(IS_DIRECTORY "${INDWELL_DEPS_DIR}" AND NOT INDWELL_SANITIZE)
  set(plugin "${INDWELL_DEPS_DIR}/plugin-provider/onnxruntime_ep_openvino/libonnxruntime_providers_openvino_plugin.so")
  add_test(NAME plugin-provider
           COMMAND qemu-x86_64 -cpu Nehalem $<TARGET_FILE:indwell-tests> --gtest_filter=Plugin.OpenVino*)
  set_tests_properties(plugin-provider PROPERTIES ENVIRONMENT "INDWELL_TEST_PLUGIN=${plugin}"
                                                  PASS_REGULAR_EXPRESSION "PASSED  \\] 1 test")
endif()

indwell_pytest(library-search "${CMAKE_CURRENT_SOURCE_DIR}")
