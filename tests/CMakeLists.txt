find_package(GTest REQUIRED)

# Each script in models/ writes small models. Those whose names begin with _ are shared helpers.
set(model_folder "${PROJECT_BINARY_DIR}/test-models")
file(GLOB generators CONFIGURE_DEPENDS models/[a-z]*.py)
file(GLOB helpers CONFIGURE_DEPENDS models/_*.py)
file(GLOB pretrained "${INDWELL_DEPS_DIR}/ocr-models/*")
file(MAKE_DIRECTORY "${model_folder}")
file(COPY ${pretrained} DESTINATION "${model_folder}")
set(stamps "")
foreach(generator IN LISTS generators)
  cmake_path(GET generator STEM name)
  add_custom_command(
    OUTPUT ${name}.stamp
    COMMAND "${INDWELL_PYTHON}" "${generator}" "${model_folder}"
    COMMAND "${CMAKE_COMMAND}" -E touch ${name}.stamp
    DEPENDS "${generator}" ${helpers}
    COMMENT "Writing test models: ${name}"
    VERBATIM)
  list(APPEND stamps ${name}.stamp)
endforeach()
add_custom_target(indwell-test-models ALL DEPENDS ${stamps})

# Test code is compiled without optimisation, which takes a third of the time.
add_library(indwell_test_settings INTERFACE)
target_include_directories(indwell_test_settings INTERFACE . "${PROJECT_SOURCE_DIR}/include")
target_compile_options(indwell_test_settings INTERFACE $<IF:$<BOOL:${MSVC}>,/Od,-O0>)
target_link_libraries(indwell_test_settings INTERFACE GTest::gmock GTest::gtest indwell_fmt indwell_json
                      indwell_cuda indwell_onnxruntime Threads::Threads ${CMAKE_DL_LIBS})

indwell_glob(sources support/*.cpp support/*.c)
if(sources)
  add_library(indwell_test_support OBJECT ${sources})
  target_link_libraries(indwell_test_support PRIVATE indwell_test_settings)
  if(WIN32) # with dllimport, it could not link into the unit tests, which hold the library's code
    target_compile_definitions(indwell_test_support PRIVATE INDWELL_BUILDING)
  endif()
endif()

# indwell_test_program(<name> <folder> <library>...)
function(indwell_test_program name folder)
  indwell_glob(sources ${folder}/*.cpp ${folder}/*.c)
  if(NOT sources)
    return()
  endif()
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${ARGN} indwell_test_settings GTest::gtest_main)
  if(TARGET indwell_test_support)
    target_sources(${name} PRIVATE $<TARGET_OBJECTS:indwell_test_support>)
  endif()
  list(LENGTH sources count)
  if(count GREATER 3)
    indwell_precompile(${name} <gmock/gmock.h> <nlohmann/json.hpp> <indwell/indwell.hpp>)
  endif()
  add_dependencies(${name} indwell-test-models)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

indwell_glob(sources recording_driver/*.cpp)
if(sources)
  add_library(indwell-recording-driver SHARED ${sources})
  target_include_directories(indwell-recording-driver PUBLIC . PRIVATE "${PROJECT_SOURCE_DIR}/src"
                                                                      "${PROJECT_SOURCE_DIR}/include")
  target_link_libraries(indwell-recording-driver PUBLIC indwell_cuda PRIVATE indwell_fmt Threads::Threads)
  # The emulator switches stacks, which ThreadSanitizer cannot follow, and is built with GCC's options.
  if(NOT MSVC AND NOT INDWELL_SANITIZE MATCHES "thread")
    include(emulator/Emulator.cmake)
    indwell_add_emulator(indwell-recording-driver)
  endif()
  set_target_properties(indwell-recording-driver PROPERTIES WINDOWS_EXPORT_ALL_SYMBOLS ON)
  indwell_test_program(indwell-driver-tests driver indwell indwell-recording-driver)
  set_tests_properties(indwell-driver-tests PROPERTIES
                       ENVIRONMENT "INDWELL_CUDA_DRIVER=$<TARGET_FILE_NAME:indwell-recording-driver>")
endif()
indwell_test_program(indwell-unit-tests unit indwell_objects)
indwell_test_program(indwell-tests api indwell)

# The API's GPU tests run on the emulator too, with these left out.
set(need_onnxruntime_on_cuda
    GpuPlugin.* GpuSharedRuntime.* Values.* Fus*Gpu.* *.ComputeNodesOnTheCpu* *.TheDriverAgreesWith* *.DescribesTheModel*
    *.EveryElementType* *.EachWrongFile* *.AnUnknownOperator* *.ModelsLoadByAnyPath* *.WhatCannotBeReplayed* *.SixteenCreate*)
set(need_ranking_kernels Images.Reductions* Images.AWarmPipeline* GpuPipeline.*)
set(slow_when_emulated
    GpuNetworks.* *LevelOff* *LevelsOff* *.CanBeChangedWhileRunning* *.TrimReturns* *.SessionsShareScratch* *.OneHugeInput*
    *.EachOfAThousandFrames* *.ThoseThatFitOneAtATime* *.HandlesAreReleasedInEveryOrder*)
# It needs a new thread to get a turn while six models load, which takes 3 ms when waits cost nothing.
set(need_slow_waits GpuReplay.LoadsAndCapturesBreakNoOtherThread)

# indwell_test_on_emulator(<name> <filter> <variable>=<value>...)
function(indwell_test_on_emulator name filter)
  add_test(NAME ${name} COMMAND indwell-tests --gtest_brief=1 "--gtest_filter=${filter}")
  set_property(TEST ${name} PROPERTY ENVIRONMENT INDWELL_REQUIRE_GPU=1 RECORDING_POISON=1 ${ARGN}
               "INDWELL_CUDA_DRIVER=$<TARGET_FILE:indwell-recording-driver>")
endfunction()

if(TARGET indwell-recording-driver AND NOT MSVC AND NOT INDWELL_SANITIZE MATCHES "thread")
  string(JOIN ":" left_out ${need_onnxruntime_on_cuda} ${need_ranking_kernels} ${slow_when_emulated} ${need_slow_waits})
  indwell_test_on_emulator(indwell-tests-on-emulator "Gpu*:*/cuda-${left_out}")
  indwell_test_on_emulator(indwell-tests-on-a-slow-emulator ${need_slow_waits} RECORDING_WAIT_MS=10)
endif()

# The unit tests hold the library's code themselves, so they look for the runtime beside their own file.
if(NOT WIN32)
  file(MAKE_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
  file(CREATE_LINK ../lib/indwell-runtime "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/indwell-runtime" SYMBOLIC)
endif()

indwell_add_subdirectories()
