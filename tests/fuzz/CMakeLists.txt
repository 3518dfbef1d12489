set(root "${PROJECT_SOURCE_DIR}")
set(targets targets.cpp "${root}/cli/npy.cpp" "${root}/cli/text.cpp")
include_directories("${root}/cli" "${root}/src")

if(INDWELL_SANITIZE MATCHES "fuzzer")
  # Only the parsers are built, which takes a fraction of the whole library's time.
  indwell_glob(parsers "${root}/src/model/*.cpp" "${root}/src/fuse/*.cpp" "${root}/src/platform/*.cpp")
  list(FILTER parsers EXCLUDE REGEX "/platform/(import_table|handles)")
  add_executable(indwell-fuzzer fuzzer.cpp ${targets} ${parsers} "${root}/src/core/error.cpp" "${root}/src/core/shape.cpp"
                                "${root}/src/core/element_type.cpp"
                                "${root}/src/cuda/conv/layer.cpp" "${root}/src/cuda/conv/pack.cpp")
  target_include_directories(indwell-fuzzer PRIVATE "${root}/include")
  target_link_libraries(indwell-fuzzer PRIVATE indwell_fmt_objects indwell_protozero -fsanitize=fuzzer)
elseif(NOT CMAKE_CROSSCOMPILING)
  add_executable(indwell-fuzz-replay replay.cpp ${targets})
  target_link_libraries(indwell-fuzz-replay PRIVATE indwell_objects indwell_test_settings)
  add_test(NAME fuzz-replay COMMAND indwell-fuzz-replay "${CMAKE_CURRENT_SOURCE_DIR}/inputs")
endif()
