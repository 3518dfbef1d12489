if(NOT UNIX OR INDWELL_SANITIZE)
  return()
endif()
indwell_glob(sources *.cpp)
add_executable(indwell-benchmarks ${sources})
target_include_directories(indwell-benchmarks PRIVATE .)
target_link_libraries(indwell-benchmarks PRIVATE indwell indwell_onnxruntime indwell_cuda indwell_fmt_objects
                                                 indwell_cli11 indwell_json Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(indwell-benchmarks indwell-test-models)
