// Puts a plain colour behind the people in a video. The matte never leaves the device.
#include "photo_model.hpp"
#include "video.hpp"

int main(int argc, char** argv) {
  vision::PhotoModel model;
  video::Conversion conversion;
  std::optional<vision::Triple> color;
  std::uint32_t size = 512;
  model.usual = {};
  const auto options = conversion.options(
      model.options({{"--color", &color, "the new background's red, green and blue, from 0 to 1 (0,0.7,0.25)"},
                     {"--size", &size, "the longer side that the model sees, if it takes any"}}));
  return vision::run_main(argc, argv, "Replaces a video's background.", options, [&](const indwell::Device& device) {
    model.load(device);
    const vision::Triple rgb = color.value_or(vision::Triple{0, 0.7F, 0.25F});
    if (!std::ranges::all_of(rgb, [](float part) { return part >= 0 && part <= 1; })) {
      throw std::runtime_error("--color takes numbers from 0 to 1: divide those up to 255 by that");
    }
    return conversion.run(device, [&](const indwell::Stream& stream, const AVFrame& frame, double /*seconds*/) {
      const indwell::Image image = video::image_of(frame);
      const indwell::Tensor scores =
          model.see(stream, image, size, {.filter = indwell::Filter::kAntialiased}).outputs[0];
      indwell::Shape shape = scores.shape();
      std::erase(shape, 1);
      if (shape.size() != 2) {
        throw std::runtime_error("the model's first output is no matte, with one number for each place");
      }
      video::Frame result = video::blank_like(frame);
      indwell::blend(stream, image, {scores.buffer(), scores.type(), shape}, video::image_of(*result),
                     {.color = {rgb[0], rgb[1], rgb[2]}});
      return result;
    });
  });
}
