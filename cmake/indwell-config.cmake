include("${CMAKE_CURRENT_LIST_DIR}/indwell-targets.cmake")
