#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>

#include "core/error.hpp"

// ONNX's protobuf messages, walked without a schema. Damaged input throws a protozero::exception.
namespace iw::model {

struct Field {
  std::uint32_t number = 0;
  std::uint64_t integer = 0;  // 0 unless it is a varint
  std::string_view bytes;     // empty unless it is length-delimited
  std::string_view fixed;     // empty unless it is a number of a fixed width
  std::string_view encoded;   // with its key
};

template <typename Visit>
void for_each_field(std::string_view message, Visit&& visit) {
  protozero::pbf_reader reader(message.data(), message.size());
  for (const char* start = message.data(); reader.next(); start = reader.data().data()) {
    Field field;
    field.number = reader.tag();
    if (reader.wire_type() == protozero::pbf_wire_type::varint) {
      field.integer = reader.get_uint64();
    } else if (reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
      const auto view = reader.get_view();
      field.bytes = {view.data(), view.size()};
    } else {
      const char* const first = reader.data().data();
      reader.skip();
      field.fixed = {first, reader.data().data()};
    }
    field.encoded = {start, reader.data().data()};
    visit(field);
  }
}

/// The last field of that number, as protobuf reads a repeated scalar. Its `number` is 0 if there is none.
inline Field last_field(std::string_view message, std::uint32_t number) {
  Field last;
  for_each_field(message, [&](const Field& field) {
    if (field.number == number) last = field;
  });
  return last;
}

/// Protobuf itself reads no deeper, and a walk without a limit could exhaust the stack.
inline void check_depth(int depth) {
  if (depth > 100) throw protozero::exception();
}

// Field numbers from onnx.proto.
namespace model_field {
constexpr std::uint32_t kIrVersion = 1, kProducer = 2, kDomain = 4, kVersion = 5, kDescription = 6, kGraph = 7,
                        kOpset = 8, kMetadata = 14, kFunction = 25;
}
namespace opset_field {
constexpr std::uint32_t kDomain = 1, kVersion = 2;
}
namespace function_field {
constexpr std::uint32_t kName = 1, kInput = 4, kOutput = 5, kNode = 7, kOpset = 9, kDomain = 10, kAttribute = 11,
                        kOverload = 13;
}
namespace graph_field {
constexpr std::uint32_t kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12, kValueInfo = 13,
                        kSparseInitializer = 15;
}
namespace node_field {
constexpr std::uint32_t kInput = 1, kOutput = 2, kName = 3, kOperator = 4, kAttribute = 5, kDomain = 7, kOverload = 8;
}
namespace attribute_field {
constexpr std::uint32_t kName = 1, kReal = 2, kInteger = 3, kText = 4, kTensor = 5, kGraph = 6, kReals = 7,
                        kIntegers = 8, kTexts = 9, kTensors = 10, kGraphs = 11, kReference = 21, kSparse = 22,
                        kSparses = 23;
}
namespace tensor_field {
constexpr std::uint32_t kDimensions = 1, kType = 2, kFloats = 4, kInt32s = 5, kInt64s = 7, kName = 8, kRawData = 9,
                        kDoubles = 10, kUint64s = 11, kExternalData = 13, kDataLocation = 14;
}
namespace sparse_field {
constexpr std::uint32_t kValues = 1, kIndices = 2;
}
namespace entry_field {
constexpr std::uint32_t kKey = 1, kValue = 2;
}
namespace value_field {
constexpr std::uint32_t kName = 1, kType = 2;
}
namespace type_field {
constexpr std::uint32_t kTensor = 1, kTensorElement = 1, kTensorShape = 2, kDimensionValue = 1, kDimensionName = 2;
}

}  // namespace iw::model
