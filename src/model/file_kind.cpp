#include "model/file_kind.hpp"

#include <algorithm>
#include <array>

#include "core/error.hpp"

namespace iw::model {
namespace {

using namespace std::string_view_literals;

bool has_at(std::string_view file, std::size_t offset, std::string_view magic) {
  return file.size() >= offset && file.substr(offset).starts_with(magic);
}

bool is_control(char each) {
  return static_cast<unsigned char>(each) < 0x20 || each == 0x7f;
}

struct Signature {
  std::size_t offset;
  std::string_view magic;
  const char* description;
};

constexpr const char* kPickle =
    "a Python pickle, such as a PyTorch or scikit-learn checkpoint, not an ONNX model. Export it with "
    "torch.onnx.export or skl2onnx.";

constexpr std::array<Signature, 14> kSignatures{{
    {0, "GGUF", "a GGUF model, not an ONNX model. Get the model's ONNX export."},
    {0, "\x89HDF", "an HDF5 file, such as a Keras checkpoint, not an ONNX model. Convert it with tf2onnx."},
    {4, "TFL3", "a TensorFlow Lite model, not an ONNX model. Convert it with tf2onnx."},
    {0, "ftrt", "a TensorRT engine, not an ONNX model. Use the .onnx file that it was built from."},
    {0, "\x93NUMPY", "a NumPy array, not an ONNX model. Name the .onnx file."},
    {0, "\x1f\x8b", "a gzip archive, not an ONNX model. Unpack it first."},
    {0, "\xfd\x37zXZ", "an xz archive, not an ONNX model. Unpack it first."},
    {0, "\x28\xb5\x2f\xfd", "a Zstandard archive, not an ONNX model. Unpack it first."},
    {257, "ustar", "a tar archive, not an ONNX model. Unpack it first."},
    {5, "\0\0\0{"sv, "a safetensors file, which holds weights but no graph. Export the model to ONNX."},
    {0, "\x80\x02", kPickle},
    {0, "\x80\x03", kPickle},
    {0, "\x80\x04", kPickle},
    {0, "\x80\x05", kPickle},
}};

std::optional<std::string> describe_text(std::string_view file) {
  std::string_view text = file.substr(0, 512);
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  if (std::ranges::any_of(text, [](char c) { return is_control(c) && c != '\t' && c != '\n' && c != '\r'; })) {
    return std::nullopt;
  }
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  if (text.starts_with("<")) {
    return "a web page or XML, not an ONNX model. Download the file itself, not the page about it (on Hugging Face, "
           "'resolve' in the address in place of 'blob').";
  }
  if (text.starts_with("/annex/objects/")) return "a git-annex pointer, not the model itself. Run 'git annex get'.";
  if (text.find("/blobs/") != std::string_view::npos && text.starts_with("../")) {
    return "a symbolic link that was copied as text, not the model itself. Copy the file that it names.";
  }
  std::string start(text.substr(0, std::min<std::size_t>(text.find_first_of("\r\n"), 60)));
  std::ranges::replace_if(start, [](char c) { return static_cast<unsigned char>(c) >= 0x80; }, '?');
  return format("text, not an ONNX model. It begins \"{}\". If it was downloaded, the download failed.",
                printable(start));
}

}  // namespace

bool is_ort_format(std::string_view file) {
  return has_at(file, 4, "ORTM");
}

bool is_lfs_pointer(std::string_view file) {
  return file.size() < 1024 && file.starts_with("version https://git-lfs");
}

std::optional<std::string> describe_other_format(std::string_view file) {
  if (is_lfs_pointer(file)) return "a Git LFS pointer, not the model itself. Run 'git lfs pull' in its repository.";
  if (file.starts_with("PK\x03\x04")) {
    if (file.substr(0, 4096).find("data.pkl") != std::string_view::npos) {
      return "a PyTorch checkpoint, not an ONNX model. Export it with torch.onnx.export.";
    }
    return "a zip archive (as Keras and PyTorch checkpoints are), not an ONNX model. Unpack it, or export the model "
           "to ONNX.";
  }
  for (const Signature& signature : kSignatures) {
    if (has_at(file, signature.offset, signature.magic)) return signature.description;
  }
  return describe_text(file);
}

std::string printable(std::string_view text) {
  std::string result;
  for (const char each : text) {
    result += is_control(each) ? format("\\x{:02x}", static_cast<int>(each)) : std::string(1, each);
  }
  return result;
}

}  // namespace iw::model
