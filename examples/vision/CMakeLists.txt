if(CMAKE_CROSSCOMPILING OR INDWELL_SANITIZE)
  return()
endif()

# Static where there is a choice, so that a bundle runs on a host without these libraries.
set(codecs "")
foreach(name turbojpeg png16 z exif)
  find_library(INDWELL_${name}_LIBRARY NAMES lib${name}.a ${name})
  if(NOT INDWELL_${name}_LIBRARY)
    message(STATUS "indwell: leaving out the vision examples (no lib${name})")
    return()
  endif()
  list(APPEND codecs "${INDWELL_${name}_LIBRARY}")
endforeach()

add_library(indwell_vision STATIC picture.cpp text_boxes.cpp text_reader.cpp)
target_include_directories(indwell_vision PUBLIC .)
target_link_libraries(indwell_vision PUBLIC indwell::indwell PRIVATE ${codecs})

add_library(indwell_vision_program STATIC program.cpp)
target_link_libraries(indwell_vision_program PUBLIC indwell_vision indwell_fmt_header_only
                      PRIVATE indwell_cli11 indwell_json Threads::Threads)
# CLI11 takes three times as long to compile with optimisation, and none of this file is timed.
target_compile_options(indwell_vision_program PRIVATE $<IF:$<BOOL:${MSVC}>,/Od,-O0>)

foreach(name labels ocr segment)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE indwell_vision_program)
endforeach()
indwell_pytest(vision-examples "${PROJECT_SOURCE_DIR}/tests/vision")
