if(INDWELL_BUILD_PYTHON)
  indwell_pytest(python "${CMAKE_CURRENT_SOURCE_DIR}")
  add_test(NAME conformance COMMAND "${INDWELL_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/conformance.py" --jobs 1)
  set_tests_properties(conformance PROPERTIES ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python")
endif()

if(INDWELL_BUILD_PYTHON AND NOT WIN32 AND NOT CMAKE_CROSSCOMPILING)
  set(engine_tests "${CMAKE_CURRENT_SOURCE_DIR}/engine")
  indwell_pytest(engine "${engine_tests}")
  indwell_pytest(engine-on-a-small-gpu "${engine_tests}/test_random_graphs.py")
  add_test(NAME engine-conformance
           COMMAND "${INDWELL_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/conformance.py" --executor engine --jobs 1)
  set_property(TEST engine engine-on-a-small-gpu engine-conformance APPEND PROPERTY ENVIRONMENT
               "PYTHONPATH=${PROJECT_BINARY_DIR}/python" RECORDING_POISON=1
               "INDWELL_CUDA_DRIVER=$<TARGET_FILE:indwell-recording-driver>")
  # Plans for different GPUs reach different tilings, and a seed reaches those that the cost model never picks.
  set_property(TEST engine APPEND PROPERTY ENVIRONMENT RECORDING_MULTIPROCESSORS=132)
  set_property(TEST engine-on-a-small-gpu APPEND PROPERTY ENVIRONMENT RECORDING_MULTIPROCESSORS=2
               RECORDING_SHARED_BYTES=49152 INDWELL_SEEDS=200:350 INDWELL_TILING_SEED=1)

  add_test(NAME frames-on-emulator WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
           COMMAND "${INDWELL_PYTHON}" -m pytest -q -p no:cacheprovider test_frames.py test_textures.py -k "cuda or gpu or test_textures")
  set_property(TEST frames-on-emulator PROPERTY ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python" RECORDING_POISON=1
               INDWELL_REQUIRE_GPU=1 "INDWELL_CUDA_DRIVER=$<TARGET_FILE:indwell-recording-driver>")
endif()
