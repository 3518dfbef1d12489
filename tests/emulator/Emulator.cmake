# indwell_add_emulator(<target>): compiles the engine's kernels into it, as C++.
function(indwell_add_emulator target)
  # AddressSanitizer moves frames to a stack that belongs to the thread, and after a throw it reuses a waiting fiber's.
  set(frames_on_fibers "")
  if(INDWELL_SANITIZE MATCHES address)
    set(frames_on_fibers "$<IF:$<CXX_COMPILER_ID:GNU>,--param=asan-use-after-return=0,-fsanitize-address-use-after-return=never>")
  endif()
  file(GLOB families CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/kernels/*/*.cu")
  foreach(family IN LISTS families)
    cmake_path(GET family STEM name)
    set(source "${CMAKE_CURRENT_BINARY_DIR}/emulated/${name}.cpp")
    file(CONFIGURE OUTPUT "${source}" CONTENT "#include \"emulator/cuda.hpp\"\n#include \"kernels/${name}/${name}.cu\"\n")
    # A GPU faults on a misaligned vector, where a CPU may not.
    set(options -O1 -g0 -fno-strict-aliasing -Wno-unknown-pragmas -Wno-unused-function -fsanitize=alignment -fsanitize-undefined-trap-on-error ${frames_on_fibers})
    set_source_files_properties("${source}" PROPERTIES COMPILE_OPTIONS "${options}")
    target_sources(${target} PRIVATE "${source}")
  endforeach()
  indwell_glob(sources "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/*.cpp")
  target_sources(${target} PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "${frames_on_fibers}")
  # At a jump, AddressSanitizer would take the fiber's stack for the thread's.
  set_source_files_properties("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/fiber_posix.cpp" PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
  target_compile_definitions(${target} PRIVATE INDWELL_EMULATOR)
endfunction()
