#pragma once

#include "device/operation.hpp"
#include "kernels/vision/boxes.hpp"
#include "kernels/vision/patches.hpp"

// Each queues a kernel on the operation, or on the CPU does its work.
namespace iw::vision {

void launch(Operation& operation, const kernels::ScoreArguments& arguments, std::uint32_t images);
void launch(Operation& operation, const kernels::ChooseArguments& arguments, std::uint32_t images);
void launch(Operation& operation, const kernels::PatchArguments& arguments);

}  // namespace iw::vision
