indwell_glob(sources *.cpp)
add_executable(indwell-cli ${sources})
target_link_libraries(indwell-cli PRIVATE indwell indwell_cli11 indwell_fmt_objects indwell_json)
set_target_properties(indwell-cli PROPERTIES OUTPUT_NAME indwell PDB_NAME indwell-cli)
