#pragma once

#include "kernels/quantised/arguments.hpp"

// A warp's tile is 16 rows by 16 columns, or 32 by 64 if it is wide.
#define IW_QUANTISED_KERNELS(X)                                                                                  \
  X(pack_levels, PackLevelsArguments, kBlockThreads, 1, pack_levels_by_lane)                                     \
  X(find_ranges, RangeArguments, kRangeThreads, 2, find_block_ranges)                                            \
  X(quantise_by_range, DynamicQuantiseArguments, kRangeThreads, 2, quantise_dynamically)                         \
  X(integers, QuantisedArguments, kBlockThreads, 3, (integer_product<1, 1>))                                     \
  X(integers_wide, QuantisedArguments, kWideTileThreads, 3, (integer_product<2, kMostTileStrips>))               \
  X(integers_of_floats, QuantisedArguments, kBlockThreads, 2, (integer_product<1, 1, true>))                     \
  X(levels_f16, QuantisedArguments, kBlockThreads, 3, (product_with_levels<__half, 1, 1>))                       \
  X(levels_wide_f16, QuantisedArguments, kWideTileThreads, 3, (product_with_levels<__half, 2, kMostTileStrips>)) \
  X(levels_tf32, QuantisedArguments, kBlockThreads, 2, (product_with_levels<float, 1, 1>))                       \
  X(levels_wide_tf32, QuantisedArguments, kWideTileThreads, 3, (product_with_levels<float, 2, kMostTileStrips>)) \
  X(unpack_f16, UnpackArguments, kBlockThreads, 1, unpack_for_tiles<__half>)                                     \
  X(unpack_tf32, UnpackArguments, kBlockThreads, 1, unpack_for_tiles<float>)                                     \
  X(levels_fine_tf32, QuantisedArguments, kBlockThreads, 2, fine_product_with_levels)                            \
  X(levels_row, QuantisedArguments, kBlockThreads, 3, plain_product_with_levels<1>)                              \
  X(levels_plain, QuantisedArguments, kBlockThreads, 2, plain_product_with_levels<kPlainTileRows>)
