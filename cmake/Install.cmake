include(CMakePackageConfigHelpers)

# Every path is relative, so the installed tree can be moved.
install(TARGETS indwell EXPORT indwell-targets)
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/indwell" TYPE INCLUDE)
if(INDWELL_BUILD_CLI)
  file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  set_target_properties(indwell-cli PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
  install(TARGETS indwell-cli)
endif()
file(GLOB documents "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/LICENSE*")
install(FILES ${documents} TYPE DOC)

set(config_folder "${CMAKE_INSTALL_LIBDIR}/cmake/indwell")
write_basic_package_version_file(indwell-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT indwell-targets NAMESPACE indwell:: DESTINATION "${config_folder}")
install(FILES "${PROJECT_SOURCE_DIR}/cmake/indwell-config.cmake" "${PROJECT_BINARY_DIR}/indwell-config-version.cmake"
        DESTINATION "${config_folder}")

file(RELATIVE_PATH pc_to_include "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file("${PROJECT_SOURCE_DIR}/cmake/indwell.pc.in" indwell.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/indwell.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  if(WIN32)
    set(CPACK_GENERATOR ZIP)
  endif()
  set(CPACK_PACKAGE_FILE_NAME "indwell-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}")
  string(TOLOWER "${CPACK_PACKAGE_FILE_NAME}" CPACK_PACKAGE_FILE_NAME)
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
