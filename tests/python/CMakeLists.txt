if(INDWELL_BUILD_PYTHON)
  indwell_pytest(python "${CMAKE_CURRENT_SOURCE_DIR}")
endif()
