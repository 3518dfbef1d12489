#include "kernels/frames/general.cuh"
#include "kernels/frames/whole.cuh"

namespace iw::cuda::image {

constexpr std::uint32_t kTileThreads = kTileWidth * kTileHeight;

IW_DEFINE_KERNEL(resample, Resampling, kTileThreads, 4, resample_rgb)
IW_DEFINE_KERNEL(resample_from_yuv, Resampling, kTileThreads, 3, resample_yuv_source)
IW_DEFINE_KERNEL(resample_to_yuv, Resampling, kTileThreads, 3, resample_yuv_target)
IW_DEFINE_KERNEL(blend, Blending, kTileThreads, 3, blend_cell)
IW_DEFINE_KERNEL(place_boxes, Placing, kTileThreads, 1, place_own_box)
IW_DEFINE_KERNEL(unpack_rgba, Repacking, kTileThreads, 4, unpack_four_bytes)
IW_DEFINE_KERNEL(unpack_420_bytes, Repacking, kTileThreads, 4, unpack_420<std::uint8_t>)
IW_DEFINE_KERNEL(unpack_420_words, Repacking, kTileThreads, 4, unpack_420<std::uint16_t>)
IW_DEFINE_KERNEL(pack_420_bytes, Repacking, kTileThreads, 4, pack_420<std::uint8_t>)
IW_DEFINE_KERNEL(pack_420_words, Repacking, kTileThreads, 4, pack_420<std::uint16_t>)

}  // namespace iw::cuda::image
