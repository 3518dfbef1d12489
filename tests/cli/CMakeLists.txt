if(INDWELL_BUILD_CLI)
  indwell_pytest(cli "${CMAKE_CURRENT_SOURCE_DIR}")
endif()
