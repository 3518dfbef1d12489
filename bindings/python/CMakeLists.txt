if(NOT SKBUILD AND NOT DEFINED Python_EXECUTABLE)
  set(Python_EXECUTABLE "${INDWELL_DEPS_DIR}/venv/bin/python")
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG REQUIRED)

# The build tree holds an importable package too: put build/python on PYTHONPATH.
set(package "${PROJECT_BINARY_DIR}/python/indwell")
nanobind_add_module(_core NB_SUPPRESS_WARNINGS src/graphics.cpp src/host_runs.cpp src/images.cpp src/module.cpp src/sessions.cpp
                    src/tensors.cpp src/vision.cpp)
target_link_libraries(_core PRIVATE indwell)
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}" INSTALL_RPATH "$ORIGIN")
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/indwell" indwell/*.py)
foreach(module IN LISTS modules)
  cmake_path(GET module PARENT_PATH folder)
  file(MAKE_DIRECTORY "${package}/${folder}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/indwell/${module}" "${package}/${module}" SYMBOLIC COPY_ON_ERROR)
endforeach()

if(SKBUILD)
  # A wheel cannot hold links, so the library's file is named by its soname.
  set_target_properties(indwell PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
  set_target_properties(indwell-cli PROPERTIES INSTALL_RPATH "$ORIGIN")
  install(TARGETS _core indwell indwell-cli LIBRARY DESTINATION indwell COMPONENT python NAMELINK_SKIP
                                            RUNTIME DESTINATION indwell COMPONENT python)
endif()
