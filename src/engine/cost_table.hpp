#pragma once

// Each term of the cost model, the bound that it adds to, and its microseconds with wgmma and without.
// tools/fit_costs.py writes the numbers.
// clang-format off
#define IW_COSTS(X) \
  X(streaming, kSerial, 0.217, 0.522) \
  X(late_start, kSerial, 0.18, 0.115) \
  X(late_columns, kSerial, 0.0379, 0.0272) \
  X(late_teams, kSerial, 0.0624, 0.0222) \
  X(late_windows, kSerial, 0, 0.03) \
  X(bunching, kSerial, 0.13, 0.114) \
  X(bunched_steps, kSerial, 0.0028, 0.00324) \
  X(joining, kSerial, 1.35, 1.25) \
  X(joined_sums, kSerial, 0.974, 0.921) \
  X(joined_splits, kSerial, 0, 0) \
  X(joined_teams, kSerial, 0.0659, 0.0439) \
  X(waves, kLatency, 1.37, 1.13) \
  X(wave_steps, kLatency, 0.199, 0.177) \
  X(wave_products, kLatency, 0, 0.015) \
  X(wave_team_products, kLatency, 0.0302, 0.0612) \
  X(wave_plain_products, kLatency, 0.365, 0.365) \
  X(wave_gathers, kLatency, 0.0326, 0.0487) \
  X(wave_steps_of_two_stages, kLatency, 0.187, 0.0162) \
  X(wave_steps_of_three_stages, kLatency, 0.00542, 0.00399) \
  X(wave_patches, kLatency, 0.168, 0.249) \
  X(wave_stores, kLatency, 0.0238, 0.0212) \
  X(wave_actions, kLatency, 0.23, 0.282) \
  X(products, kThroughput, 0.0139, 0.0504) \
  X(plain_products, kThroughput, 0.653, 0.653) \
  X(row_steps, kThroughput, 0.0667, 0.0694) \
  X(gathers, kThroughput, 0.0531, 0.0512) \
  X(patch_steps, kThroughput, 0.0546, 0.057) \
  X(patches, kThroughput, 0.122, 0.103) \
  X(weight_steps, kThroughput, 0, 0.0135) \
  X(starts, kThroughput, 0.153, 0.186) \
  X(stores, kThroughput, 0.0706, 0.0233) \
  X(actions, kThroughput, 0.0771, 0.0667) \
  X(cache_loads, kCache, 0.0288, 0.0316) \
  X(cache_stores, kCache, 0.172, 0.185) \
  X(resident, kSerial, 1.46, 1.56) \
  X(resident_weights, kSerial, 0.0119, 0) \
  X(rounds, kLatency, 0.716, 0.646) \
  X(round_steps, kLatency, 0.123, 0.0592) \
  X(round_products, kLatency, 0.0155, 0.157) \
  X(round_loads, kLatency, 0, 0) \
  X(round_stores, kLatency, 0, 0) \
  X(round_actions, kLatency, 0.139, 0.195) \
  X(rounds_of_one_stage, kLatency, 0.243, 0.298) \
  X(rounds_of_two_stages, kLatency, 0, 0.0325) \
  X(tiles, kThroughput, 0.0918, 0.0747) \
  X(tile_steps, kThroughput, 0.0374, 0.0488) \
  X(tile_strided_steps, kThroughput, 0.0255, 0.033) \
  X(tile_products, kThroughput, 0.0305, 0.0558) \
  X(tile_loads, kThroughput, 0.0421, 0.0372) \
  X(tile_stores, kThroughput, 0, 0.00276) \
  X(tile_actions, kThroughput, 0.103, 0.113) \
  X(narrow, kSerial, 1.89, 1.96) \
  X(narrow_steps, kSerial, 0.386, 0.345) \
  X(narrow_plain_steps, kSerial, 1.01, 1.01) \
  X(warps, kSerial, 0, 0) \
  X(warp_stores, kSerial, 0.196, 0.193) \
  X(warp_actions, kSerial, 0.0632, 0.0498) \
  X(warp_steps, kSerial, 0.0196, 0.0199) \
  X(warp_loads, kSerial, 0.0193, 0.025) \
  X(warp_plain_products, kSerial, 0.345, 0.345)
// clang-format on
