#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace iw::model {

/// The files that a model keeps weights in, by the location that it names, with the size each must at least have.
/// Throws a protozero::exception if the protobuf is damaged.
std::map<std::string, std::uint64_t> external_locations(std::string_view model);

/// The model with each location replaced as `moved` says.
std::string relocate_weights(std::string_view model, const std::map<std::string, std::string>& moved);

/// The real file behind a location, once it is shown to be there, long enough, and within reach. Links are followed,
/// but must end in `folder`, beside the model's real file, or in the Hugging Face cache that `folder` belongs to:
/// otherwise a downloaded archive could read any file as weights. `model_file` is empty for a model given as bytes.
std::filesystem::path locate_weights(const std::string& location, std::uint64_t size_needed,
                                     const std::filesystem::path& folder, const std::filesystem::path& model_file,
                                     const std::string& label);

/// Both paths must be canonical.
bool lies_within(const std::filesystem::path& path, const std::filesystem::path& folder);

}  // namespace iw::model
