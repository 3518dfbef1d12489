#include <memory>
#include <optional>

#include "api/operands.hpp"
#include "vision/detect.hpp"
#include "vision/tiler.hpp"

using iw::api::check_choice;
using iw::api::on_stream;
using iw::api::read_source;
using iw::api::read_target;
using iw::api::required;

struct indwell_tiler : iw::api::Handle<std::unique_ptr<iw::vision::Tiler>> {
  using Handle::Handle;
};

namespace {

indwell_detect_options read_detect_options(const indwell_detect_options* given) {
  const indwell_detect_options options = iw::api::read_options(given, "options");
  check_choice(options.head, INDWELL_HEAD_CORNERS, "head");
  check_choice(options.transposed, INDWELL_ON, "transposed");
  check_choice(options.across_classes, INDWELL_ON, "across_classes");
  check_choice(options.every_class, INDWELL_ON, "every_class");
  check_choice(options.reserved, 0, "reserved");
  return options;
}

iw::vision::Detections read_detections(const iw::Operation& operation, const indwell_detections* given) {
  const indwell_detections found = iw::api::read_options(&required(given, "detections"), "detections");
  const auto if_wanted = [&](const indwell_tensor* tensor, const char* name) {
    return tensor != nullptr ? std::optional(read_target(operation, tensor, name)) : std::nullopt;
  };
  return {read_target(operation, found.boxes, "detections.boxes"),
          read_target(operation, found.counts, "detections.counts"), if_wanted(found.scores, "detections.scores"),
          if_wanted(found.classes, "detections.classes"), if_wanted(found.candidates, "detections.candidates")};
}

/// On the session's device, whose budget the work counts in.
template <typename Body>
indwell_error* on_tiler(const indwell_tiler* tiler, const indwell_stream* stream, const Body& body) noexcept {
  return iw::api::guarded([&] {
    iw::vision::Tiler& object = *required(tiler, "tiler").object;
    const iw::Stream& queue = *required(stream, "stream").object;
    iw::Operation operation(object.device(), &queue);
    body(object, operation, queue);
    operation.finish();
    object.device()->memory().tick();
  });
}

}  // namespace

indwell_error* indwell_detect(indwell_stream* stream, const indwell_tensor* scores, const indwell_tensor* boxes,
                              const indwell_mapping* mappings, uint64_t mapping_count, uint64_t mapping_stride,
                              const indwell_detect_options* options, const indwell_detections* detections) {
  return on_stream(stream, [&](iw::Operation& operation) {
    const iw::Tensor given = read_source(operation, scores, "scores");
    iw::vision::detect(operation, given,
                       boxes != nullptr ? std::optional(read_source(operation, boxes, "boxes")) : std::nullopt,
                       iw::api::read_array(mappings, mapping_count, mapping_stride, "mappings"),
                       read_detect_options(options), read_detections(operation, detections));
  });
}

indwell_error* indwell_tiler_create(indwell_session* session, indwell_stream* stream, uint32_t width, uint32_t height,
                                    const indwell_tiler_options* options, indwell_tiler** tiler) {
  return iw::api::guarded([&] {
    auto& made = iw::api::result(tiler, "tiler");
    const indwell_tiler_options chosen = iw::api::read_options(options, "options");
    check_choice(chosen.layout, INDWELL_LAYOUT_NHWC, "layout");
    made = new indwell_tiler(std::make_unique<iw::vision::Tiler>(required(session, "session").object,
                                                                 *required(stream, "stream").object,
                                                                 iw::vision::Pair{width, height}, chosen));
  });
}

void indwell_tiler_retain(indwell_tiler* tiler) {
  iw::api::retain(tiler);
}

void indwell_tiler_release(indwell_tiler* tiler) {
  iw::api::release(tiler);
}

indwell_error* indwell_tiler_get_info(const indwell_tiler* tiler, indwell_tiler_info* info) {
  return iw::api::guarded([&] { iw::api::write_struct(info, required(tiler, "tiler").object->info(), "info"); });
}

indwell_error* indwell_tiler_run(indwell_tiler* tiler, indwell_stream* stream, const indwell_tensor* input,
                                 const indwell_tensor* output) {
  return on_tiler(tiler, stream, [&](iw::vision::Tiler& object, iw::Operation& operation, const iw::Stream& queue) {
    const iw::Tensor source = read_source(operation, input, "input");
    object.run(operation, queue, source, read_target(operation, output, "output"));
  });
}

indwell_error* indwell_tiler_run_image(indwell_tiler* tiler, indwell_stream* stream, const indwell_image* source,
                                       const indwell_image* target, const indwell_image_options* source_options,
                                       const indwell_image_options* target_options) {
  return on_tiler(tiler, stream, [&](iw::vision::Tiler& object, iw::Operation& operation, const iw::Stream& queue) {
    const auto given = iw::api::read_image(operation, source, INDWELL_ERROR_OUT_OF_BOUNDS, "source");
    object.run(operation, queue, given,
               iw::api::read_image(operation, target, INDWELL_ERROR_BUFFER_TOO_SMALL, "target"),
               iw::api::read_image_options(source_options), iw::api::read_image_options(target_options));
  });
}
