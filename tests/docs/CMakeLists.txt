if(INDWELL_BUILD_PYTHON)
  indwell_pytest(docs "${CMAKE_CURRENT_SOURCE_DIR}")
endif()
