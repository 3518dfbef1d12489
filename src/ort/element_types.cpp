#include "ort/element_types.hpp"

#include <array>

#include "ort/allocator.hpp"
#include "ort/environment.hpp"
#include "ort/runtime.hpp"

namespace iw::ort {
namespace {

constexpr int kFirstReordered = INDWELL_TYPE_FLOAT8_E8M0;
constexpr std::array<indwell_type, 3> kByReportedNumber{INDWELL_TYPE_UINT2, INDWELL_TYPE_INT2,
                                                        INDWELL_TYPE_FLOAT8_E8M0};

/// The type of the tensor that this number makes.
indwell_type type_made_by(int number) {
  std::byte data{};
  OrtValue* value = nullptr;
  const Owned<OrtStatus> refused(
      api().CreateTensorWithDataAsOrtValue(&memory_info(HeapKind::kCpu, 0), &data, 1, nullptr, 0,
                                           static_cast<ONNXTensorElementDataType>(number), &value),
      api().ReleaseStatus);
  if (refused) return INDWELL_TYPE_UNDEFINED;
  const Owned<OrtValue> value_owner(value, api().ReleaseValue);
  OrtTensorTypeAndShapeInfo* info = nullptr;
  check(api().GetTensorTypeAndShape(value, &info));
  const Owned<OrtTensorTypeAndShapeInfo> info_owner(info, api().ReleaseTensorTypeAndShapeInfo);
  ONNXTensorElementDataType reported{};
  check(api().GetTensorElementType(info, &reported));
  return from_reported(reported);
}

}  // namespace

indwell_type from_reported(int reported) noexcept {
  const auto index = static_cast<std::size_t>(reported - kFirstReordered);
  if (reported < kFirstReordered) return reported;
  return index < kByReportedNumber.size() ? kByReportedNumber[index] : INDWELL_TYPE_UNDEFINED;
}

ONNXTensorElementDataType to_accepted(indwell_type type) {
  if (type >= kFirstReordered) {
    static const std::array made{type_made_by(kFirstReordered), type_made_by(kFirstReordered + 1),
                                 type_made_by(kFirstReordered + 2)};
    for (std::size_t i = 0; i < made.size(); ++i) {
      if (made[i] == type) return static_cast<ONNXTensorElementDataType>(kFirstReordered + static_cast<int>(i));
    }
  }
  return static_cast<ONNXTensorElementDataType>(type);
}

}  // namespace iw::ort
