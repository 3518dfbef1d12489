#pragma once

// Each term of the cost model, the bound that it adds to, and its microseconds with wgmma and without.
// tools/fit_costs.py writes the numbers.
// clang-format off
#define IW_COSTS(X) \
  X(streaming, kSerial, 0.197, 0.631) \
  X(late_start, kSerial, 0.0622, 0) \
  X(late_columns, kSerial, 0.051, 0.0459) \
  X(late_teams, kSerial, 0.119, 0.081) \
  X(late_windows, kSerial, 0.0134, 0.134) \
  X(bunching, kSerial, 0.0985, 0.0323) \
  X(bunched_steps, kSerial, 0.00698, 0.0123) \
  X(joining, kSerial, 1.47, 1.3) \
  X(joined_sums, kSerial, 0.795, 0.874) \
  X(joined_splits, kSerial, 0, 0) \
  X(joined_teams, kSerial, 0.0926, 0.11) \
  X(waves, kLatency, 1.3, 0.924) \
  X(wave_steps, kLatency, 0.242, 0.18) \
  X(wave_products, kLatency, 0.0118, 0.0781) \
  X(wave_plain_products, kLatency, 0.365, 0.365) \
  X(wave_gathers, kLatency, 0.0272, 0.0417) \
  X(wave_steps_of_two_stages, kLatency, 0.176, 0.0305) \
  X(wave_steps_of_three_stages, kLatency, 0.00286, 0.00987) \
  X(wave_patches, kLatency, 0.258, 0.262) \
  X(wave_stores, kLatency, 0.0428, 0.00312) \
  X(wave_actions, kLatency, 0.269, 0.28) \
  X(products, kThroughput, 0.0375, 0.0703) \
  X(plain_products, kThroughput, 0.653, 0.653) \
  X(row_steps, kThroughput, 0.0649, 0.0892) \
  X(gathers, kThroughput, 0.0526, 0.0402) \
  X(patch_steps, kThroughput, 0.0381, 0.0508) \
  X(patches, kThroughput, 0.0703, 0.118) \
  X(weight_steps, kThroughput, 0, 0) \
  X(starts, kThroughput, 0.16, 0.117) \
  X(stores, kThroughput, 0.0585, 0.0447) \
  X(actions, kThroughput, 0.0749, 0.0762) \
  X(cache_loads, kCache, 0.00829, 0.00371) \
  X(cache_stores, kCache, 0.167, 0.232) \
  X(resident, kSerial, 1.4, 1.52) \
  X(resident_weights, kSerial, 0.0159, 0) \
  X(rounds, kLatency, 0.768, 0.812) \
  X(round_steps, kLatency, 0.121, 0.139) \
  X(round_products, kLatency, 0.0162, 0.0729) \
  X(round_loads, kLatency, 0.00771, 0) \
  X(round_stores, kLatency, 0, 0) \
  X(round_actions, kLatency, 0.171, 0.149) \
  X(rounds_of_one_stage, kLatency, 0.192, 0.357) \
  X(rounds_of_two_stages, kLatency, 0, 0) \
  X(tiles, kThroughput, 0.0799, 0) \
  X(tile_steps, kThroughput, 0.0367, 0.0344) \
  X(tile_strided_steps, kThroughput, 0.0227, 0.0389) \
  X(tile_products, kThroughput, 0.0294, 0.0606) \
  X(tile_loads, kThroughput, 0.0386, 0.0476) \
  X(tile_stores, kThroughput, 0, 0) \
  X(tile_actions, kThroughput, 0.111, 0.138) \
  X(narrow, kSerial, 1.85, 2.11) \
  X(narrow_steps, kSerial, 0.364, 0.298) \
  X(narrow_plain_steps, kSerial, 1.01, 1.01) \
  X(warps, kSerial, 0, 0) \
  X(warp_stores, kSerial, 0.185, 0.197) \
  X(warp_actions, kSerial, 0.0567, 0.0371) \
  X(warp_steps, kSerial, 0.0262, 0.0219) \
  X(warp_loads, kSerial, 0.0123, 0.0249) \
  X(warp_plain_products, kSerial, 0.345, 0.345)
// clang-format on
