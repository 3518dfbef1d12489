#include "support/fixture.hpp"

namespace {

using indwell::Shape;
using indwell::Value;
using indwell::ValueKind;
using Floats = std::vector<float>;
using Strings = std::vector<std::string>;

using Values = support::OnDevice;

TEST_P(Values, StringsKeepEveryByte) {
  const std::string odd("\xff\0z", 3);
  const auto session = load("value_strings");
  EXPECT_EQ(session.run({{"x", Value::strings({odd, ""}, {2})}}).value("y").read_strings(),
            (Strings{odd, "", odd, ""}));
  EXPECT_EQ(session.run({{"x", Value::strings({}, {0})}}).value("y").shape(), Shape{0});
}

TEST_P(Values, SequencesGrowFromEmptyBesideDeviceTensors) {
  const auto session = load("value_sequence");
  const auto x = device.allocate<float>(4);
  const auto doubled = device.allocate<float>(4);
  Value sequence = Value::sequence({});
  for (const float step : {1.0F, 2.0F, 3.0F}) {
    x.write(stream, Floats(4, step));
    const auto result = session.run(stream, {{"s", sequence}, {"x", x}}, {"longer", {"doubled", doubled}});
    EXPECT_FALSE(result.report.replayed());
    EXPECT_EQ(doubled.read(stream), Floats(4, 2 * step));
    sequence = result.value("longer");
  }
  ASSERT_EQ(sequence.items().size(), 3U);
  EXPECT_EQ(sequence.items()[0].read<float>(), Floats(4, 2));
  EXPECT_EQ(sequence.items()[2].read<float>(), Floats(4, 6));
}

TEST_P(Values, OptionalInputsMayBeLeftOut) {
  const auto session = load("value_optional");
  for (const auto& absent : {session.run({}), session.run({{"x", Value::none()}})}) {
    EXPECT_FALSE(absent["present"].read<bool>()[0]);
    EXPECT_EQ(absent.value("y").kind(), ValueKind::kOptional);
  }
  const auto present = session.run({{"x", Value::tensor(Floats{5}, {1})}});
  EXPECT_TRUE(present["present"].read<bool>()[0]);
  EXPECT_EQ(present.value("y").read<float>(), Floats{5});
}

TEST_P(Values, MapsGoInAndOut) {
  const auto map = Value::map(Value::strings({"c", "a"}, {2}), Value::tensor(Floats{3, 1}, {2}));
  EXPECT_EQ(load("value_map").run({{"x", map}})["y"].read<float>(), (Floats{1, 0, 3}));
  const auto rows = load("value_zip_map").run({{"x", Floats{1, 2, 3, 4}}}).value("y").items();
  ASSERT_EQ(rows.size(), 2U);
  EXPECT_EQ(rows[1].items()[0].read_strings(), (Strings{"cat", "dog"}));
  EXPECT_EQ(rows[1].items()[1].read<float>(), (Floats{3, 4}));
}

TEST_P(Values, MisuseIsRefusedByName) {
  const auto words = Value::strings({"a"}, {1});
  const auto numbers = Value::tensor(Floats{1}, {1});
  const auto session = load("value_strings");
  Floats room(4);
  EXPECT_FAILS(TYPE_MISMATCH, ("'x'", "string"), session.run({{"x", room}}));
  EXPECT_FAILS(TYPE_MISMATCH, ("'x'", "float32"), session.run({{"x", numbers}}));
  EXPECT_FAILS(TYPE_MISMATCH, ("'x'", "sequence"), session.run({{"x", Value::sequence({words})}}));
  EXPECT_FAILS(SHAPE_MISMATCH, ("'x'"), session.run({{"x", Value::strings({"a"}, {1, 1})}}));
  EXPECT_FAILS(TYPE_MISMATCH, ("'y'", "no memory"), session.run({{"x", words}}, {{"y", room}}));
  EXPECT_FAILS(TYPE_MISMATCH, ("'x'", "as a tensor"), load("add_one").run({{"x", numbers}}));

  EXPECT_FAILS(SHAPE_MISMATCH, ("1 strings"), Value::strings({"a"}, {2}));
  EXPECT_FAILS(SHAPE_MISMATCH, ("8 bytes"), Value::tensor(Floats{1}, {2}));
  EXPECT_FAILS(TYPE_MISMATCH, ("alike"), Value::sequence({words, numbers}));
  EXPECT_FAILS(UNSUPPORTED, ("tensors or maps"), Value::sequence({Value::sequence({})}));
  EXPECT_FAILS(TYPE_MISMATCH, ("keys"), Value::map(numbers, words));
  EXPECT_FAILS(TYPE_MISMATCH, ("float32"), words.read<float>());
}

ON_BOTH_DEVICES(Values);

}  // namespace
