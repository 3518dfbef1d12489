# indwell_headless_vulkan: the small renderer of the Vulkan example, tests and benchmark. The library needs none of this.
find_path(INDWELL_VULKAN_INCLUDE_DIR vulkan/vulkan_core.h HINTS "${INDWELL_DEPS_DIR}/vulkan-headers/include" ENV VULKAN_SDK
          PATH_SUFFIXES include)
find_library(INDWELL_VULKAN_LIBRARY NAMES vulkan vulkan-1 HINTS ENV VULKAN_SDK PATH_SUFFIXES lib)
find_program(INDWELL_GLSLANG glslangValidator HINTS ENV VULKAN_SDK PATH_SUFFIXES bin)
if(CMAKE_CROSSCOMPILING OR NOT (INDWELL_VULKAN_INCLUDE_DIR AND INDWELL_VULKAN_LIBRARY AND INDWELL_GLSLANG))
  message(STATUS "indwell: building without the Vulkan example, tests and benchmark")
  return()
endif()

set(folder "${PROJECT_SOURCE_DIR}/examples/graphics")
set(shader "${PROJECT_BINARY_DIR}/shaders/draw_spirv.h")
# Now, and not in the build, so that clang-tidy finds the header.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/shaders")
execute_process(COMMAND "${INDWELL_GLSLANG}" --quiet -V --vn kDrawSpirv -o "${shader}.new" "${folder}/draw.comp"
                COMMAND_ERROR_IS_FATAL ANY)
file(COPY_FILE "${shader}.new" "${shader}" ONLY_IF_DIFFERENT)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${folder}/draw.comp")

add_library(indwell_headless_vulkan STATIC "${folder}/headless_vulkan.cpp")
target_include_directories(indwell_headless_vulkan PUBLIC "${folder}")
target_include_directories(indwell_headless_vulkan SYSTEM PUBLIC "${INDWELL_VULKAN_INCLUDE_DIR}"
                           PRIVATE "${PROJECT_BINARY_DIR}/shaders")
target_link_libraries(indwell_headless_vulkan PUBLIC indwell "${INDWELL_VULKAN_LIBRARY}")
