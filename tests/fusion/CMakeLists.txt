# The emulator switches stacks with ucontext, which Windows lacks and ThreadSanitizer cannot follow.
if(WIN32 OR INDWELL_SANITIZE MATCHES "thread")
  return()
endif()
indwell_test_program(indwell-fusion-tests . indwell_objects)
set_source_files_properties(emulator.cpp PROPERTIES COMPILE_OPTIONS "-O1;-g0;-fno-strict-aliasing;-Wno-unknown-pragmas;$<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>")

add_executable(indwell-fusion-profile EXCLUDE_FROM_ALL "${PROJECT_SOURCE_DIR}/tools/fusion_profile/main.cpp")
target_link_libraries(indwell-fusion-profile PRIVATE indwell_objects indwell_test_settings)
