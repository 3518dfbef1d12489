indwell_glob(sources *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
# All but main, so that tests link the same objects.
add_library(indwell_commands STATIC ${sources})
target_include_directories(indwell_commands INTERFACE .)
target_link_libraries(indwell_commands PUBLIC indwell_fmt_header_only indwell_json PRIVATE indwell indwell_protozero)
indwell_precompile(indwell_commands <fmt/format.h> <nlohmann/json.hpp> <indwell/indwell.hpp>)
# These only write reports, and JSON is slow to optimise.
set_source_files_properties(check.cpp describe.cpp headroom.cpp profile_report.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                            COMPILE_OPTIONS $<IF:$<BOOL:${MSVC}>,/Od,-O0>)

add_executable(indwell-cli main.cpp)
target_link_libraries(indwell-cli PRIVATE indwell_commands indwell indwell_cli11)
# CLI11 takes three times as long to compile with optimisation, and nothing in that file is timed.
target_compile_options(indwell-cli PRIVATE $<IF:$<BOOL:${MSVC}>,/Od,-O0>)
set_target_properties(indwell-cli PROPERTIES OUTPUT_NAME indwell PDB_NAME indwell-cli)
