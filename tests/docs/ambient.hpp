// The names that the manual's C++ snippets may use without declaring them.
#pragma once

#include <functional>
#include <indwell/indwell.hpp>
#include <indwell/vulkan.hpp>
#include <vector>

extern indwell::Device device, gpu;
extern indwell::Stream stream;
extern indwell::Session session;
extern indwell::Tensor x, y, batch, mask, boxes, counts;
extern std::vector<indwell::Tensor> clip;
extern struct CUstream_st* my_stream;
extern void* my_device_pointer;

extern indwell::Buffer<std::uint8_t> pixels, luma, chroma;
extern indwell::Image page;
extern std::vector<indwell::Image> cameras;
extern std::uint64_t pitch, frame;

extern unsigned gl_texture;
extern VkPhysicalDevice physical_device;
extern VkDevice vk_device;
extern VkExtent2D size;
extern indwell::Handover handover;
extern std::function<void()> work, submit_the_frame;
