enable_testing()
find_program(INDWELL_PYTHON python3 HINTS "${INDWELL_DEPS_DIR}/venv/bin" NO_CMAKE_FIND_ROOT_PATH REQUIRED)

# indwell_gpu_test(<name> <program> <argument>...): a test that tools/gpu_host.py runs too. It starts in the build
# folder. Status 77 means that there is no GPU.
set(gpu_test_list "${PROJECT_BINARY_DIR}/gpu-tests.txt")
file(WRITE "${gpu_test_list}" "")
function(indwell_gpu_test name program)
  add_test(NAME ${name} COMMAND ${program} ${ARGN} WORKING_DIRECTORY "${PROJECT_BINARY_DIR}")
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
  string(JOIN " " command ${program} ${ARGN})
  file(APPEND "${gpu_test_list}" "${command}\n")
endfunction()

# indwell_pytest(<name> <folder>): Python tests of the built programs, which they find through INDWELL_BUILD.
function(indwell_pytest name folder)
  if(NOT CMAKE_CROSSCOMPILING)
    add_test(NAME ${name} COMMAND "${INDWELL_PYTHON}" -m pytest -q -p no:cacheprovider "${folder}")
    set_tests_properties(${name} PROPERTIES 
                         ENVIRONMENT "INDWELL_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_BINARY_DIR}/python")
  endif()
endfunction()

function(indwell_add_subdirectories)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory("${folder}")
  endforeach()
endfunction()
