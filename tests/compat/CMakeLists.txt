if(NOT INDWELL_BUILD_PYTHON)
  return()
endif()

add_library(indwell-test-operators MODULE operators.c)
target_link_libraries(indwell-test-operators PRIVATE indwell_onnxruntime)

# Those in packages/ need the environment that ./dev test-compat makes.
indwell_pytest(compat "${CMAKE_CURRENT_SOURCE_DIR}")
