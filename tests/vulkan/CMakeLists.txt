if(TARGET indwell_headless_vulkan)
  indwell_test_program(indwell-vulkan-tests . indwell_headless_vulkan)
endif()
