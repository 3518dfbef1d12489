// Gives the target "engine" seeded mutations of valid models, in any build: indwell-fuzz-mutate FOLDER FIRST_SEED END.
// A model that ends the process is left in the working folder as mutated.onnx.
#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <random>
#include <sstream>
#include <vector>

#include "targets.hpp"

namespace {

constexpr auto kNumbers = std::to_array<std::int64_t>({0,
                                                       0,
                                                       1,
                                                       1,
                                                       2,
                                                       3,
                                                       4,
                                                       5,
                                                       7,
                                                       9,
                                                       10,
                                                       11,
                                                       16,
                                                       17,
                                                       64,
                                                       65,
                                                       -1,
                                                       -1,
                                                       -2,
                                                       -5,
                                                       1 << 16,
                                                       1 << 24,
                                                       INT32_MAX,
                                                       INT32_MIN,
                                                       std::int64_t{1} << 32,
                                                       std::int64_t{1} << 55,
                                                       INT64_MAX,
                                                       INT64_MIN});

/// A protobuf field, as far as that can be told with no schema.
struct Field {
  protozero::pbf_tag_type tag = 0;
  protozero::pbf_wire_type type = protozero::pbf_wire_type::varint;
  std::int64_t number = 0;
  std::string bytes{};
  std::vector<Field> fields{};
};

std::vector<Field> parse(const std::string& message) try {
  std::vector<Field> fields;
  for (protozero::pbf_reader reader(message); reader.next();) {
    Field& field = fields.emplace_back(Field{reader.tag(), reader.wire_type()});
    if (field.type == protozero::pbf_wire_type::varint) field.number = reader.get_int64();
    if (field.type == protozero::pbf_wire_type::fixed32) field.number = reader.get_sfixed32();
    if (field.type == protozero::pbf_wire_type::fixed64) return {};
    if (field.type == protozero::pbf_wire_type::length_delimited)
      field.fields = parse(field.bytes = reader.get_string());
  }
  return fields;
} catch (const protozero::exception&) {
  return {};
}

std::string written(const std::vector<Field>& fields) {
  std::string message;
  protozero::pbf_writer writer(message);
  for (const Field& field : fields) {
    if (field.type == protozero::pbf_wire_type::varint) {
      writer.add_int64(field.tag, field.number);
    } else if (field.type == protozero::pbf_wire_type::fixed32) {
      writer.add_sfixed32(field.tag, static_cast<std::int32_t>(field.number));
    } else {
      writer.add_string(field.tag, field.fields.empty() ? field.bytes : written(field.fields));
    }
  }
  return message;
}

using Place = std::pair<std::vector<Field>*, std::size_t>;

void list_places(std::vector<Field>& fields, std::vector<Place>& places) {
  for (std::size_t i = 0; i < fields.size(); ++i) {
    places.emplace_back(&fields, i);
    list_places(fields[i].fields, places);
  }
}

void mutate(std::vector<Field>& model, std::mt19937& random) {
  std::vector<Place> places;
  list_places(model, places);
  const auto [siblings, index] = places[random() % places.size()];
  Field& field = (*siblings)[index];
  const std::int64_t number = random() % 4 == 0 ? field.number ^ 1 : kNumbers.at(random() % kNumbers.size());
  const auto at = siblings->begin() + static_cast<std::ptrdiff_t>(index);
  if (random() % 8 == 0 || !field.fields.empty()) {
    random() % 2 == 0 ? siblings->insert(at, Field(field)) : siblings->erase(at);
  } else if (field.type != protozero::pbf_wire_type::length_delimited) {
    field.number = number;
  } else if (!field.bytes.empty() && field.bytes.size() % sizeof number == 0) {
    field.bytes.replace(random() % field.bytes.size() / sizeof number * sizeof number, sizeof number,
                        reinterpret_cast<const char*>(&number), sizeof number);
  } else {
    const auto [others, other] = places[random() % places.size()];
    field.bytes = (*others)[other].bytes;
  }
}

// NOLINTBEGIN(*-avoid-non-const-global-variables): for the handler
std::string current;
unsigned long seed;
// NOLINTEND(*-avoid-non-const-global-variables)

extern "C" void keep_current(int signal) {
  std::fprintf(stderr, "seed %lu\n", seed);
  std::ofstream("mutated.onnx", std::ios::binary) << current;  // NOLINT(bugprone-signal-handler): the process is ending
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  std::vector<std::filesystem::path> paths(std::filesystem::directory_iterator(argv[1]), {});
  std::ranges::sort(paths);
  std::vector<std::vector<Field>> models;
  for (const auto& path : paths) {
    models.push_back(parse((std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str()));
  }
  for (const int signal : {SIGABRT, SIGFPE, SIGSEGV, SIGTERM}) std::signal(signal, keep_current);

  unsigned long tried = 0;
  unsigned long planned = 0;
  for (seed = std::stoul(argv[2]); seed < std::stoul(argv[3]); ++seed, ++tried) {
    std::mt19937 random(seed);
    std::vector<Field> model = models.at(seed % models.size());
    for (auto left = 1 + random() % 3; left > 0; --left) mutate(model, random);
    current = written(model);
    if (random() % 16 == 0) current[random() % current.size()] = static_cast<char>(random());
    planned += fuzz::plans(current) ? 1 : 0;
  }
  std::printf("%lu of %lu mutated models were planned, and the rest refused\n", planned, tried);
  return planned > tried / 20 ? 0 : 1;  // with fewer, only the reader is being tested
}
