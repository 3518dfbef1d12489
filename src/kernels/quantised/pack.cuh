#pragma once

#include "kernels/common/general.cuh"
#include "kernels/quantised/arguments.hpp"

namespace iw::kernels {

IW_DEVICE void pack_levels_by_lane(const PackLevelsArguments& a) {
  await_inputs();
  for_each_index(a.words, [&](i64 index) {
    const bool nibbles = a.bits == 4;
    const i64 eight = nibbles ? index : index / 2;
    const auto lane = static_cast<u32>(eight / 2 % 32);
    const auto step = static_cast<u32>(eight / 64 % a.steps);
    const auto column = static_cast<u32>(eight / 64 / a.steps * kStripColumns + eight % 2 * 8 + lane / 4);
    u32 first =
        a.for_integers ? step / 2 * 2 * kStepDepth + lane % 4 * 16 + step % 2 * 8 : step * kStepDepth + lane % 4 * 8;
    if (!nibbles) first += index % 2 * 4;
    u32 word = 0;
    for (u32 i = 0; i < 32 / a.bits && first + i < a.depth && column < a.columns; ++i) {
      const u32 level = a.levels[(first + i) * a.strides[0] + column * a.strides[1]];
      word |= (a.for_integers ? level ^ 0x80U : level) << (i % 4 * 8 + i / 4 * 4);
    }
    a.packed[index] = word;
  });
}

}  // namespace iw::kernels
