// Runs from NumPy arrays to NumPy arrays. A small model takes a few microseconds, so no Python code runs on the way.
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "session.hpp"

namespace {

using indwell::Buffer;
using indwell::Stream;

// A larger output is not copied again: its array borrows the buffer that it arrived in.
constexpr std::uint64_t kLargestCopied = 64 << 10;
// Programs may keep every output, and must not come to hold all of a pool, or pin all of the host's memory.
constexpr std::uint64_t kMostLent = 256 << 20;

/// The memory of a contiguous array, which stays in place while this lives.
class ArrayMemory {
 public:
  ArrayMemory() = default;
  ArrayMemory(const ArrayMemory&) = delete;
  ArrayMemory& operator=(const ArrayMemory&) = delete;
  ~ArrayMemory() { PyBuffer_Release(&view_); }

  const Py_buffer& open(nb::handle array) {
    if (PyObject_GetBuffer(array.ptr(), &view_, PyBUF_STRIDES) != 0) throw nb::python_error();
    if (PyBuffer_IsContiguous(&view_, 'C') != 0) return view_;
    PyBuffer_Release(&view_);
    return open(array.attr("copy")());
  }

 private:
  Py_buffer view_{};
};

/// Counts a buffer as lent while this lives.
class Loan {
 public:
  static std::unique_ptr<Loan> grant(std::uint64_t size) {
    auto loan = std::make_unique<Loan>(size);
    return lent <= kMostLent ? std::move(loan) : nullptr;
  }
  explicit Loan(std::uint64_t size) : size_(size) { lent += size; }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() { lent -= size_; }

  Buffer<> buffer;

 private:
  static inline std::atomic<std::uint64_t> lent = 0;
  std::uint64_t size_;
};

/// An output on its way to an array.
struct Arrival {
  Buffer<> buffer;
  std::uint64_t size = 0;
  /// Null while the bytes are on the GPU.
  void* on_host = nullptr;
  std::unique_ptr<Loan> loan;
};

struct Port {
  std::string name;
  indwell_type type;
  /// Null where an array's memory is not the tensor's: strings, packed types, sequences and so on.
  nb::object dtype;
};

/// A model's inputs or its outputs.
struct Ports {
  Ports(const std::vector<indwell::Port>& declared, const nb::dict& dtypes) {
    for (const indwell::Port& port : declared) {
      const auto type = static_cast<indwell_type>(port.type);
      const bool plain = port.kind == indwell::ValueKind::kTensor && bits_of(port.type) >= 8;
      positions[nb::cast(port.name)] = list.size();
      list.push_back({port.name, type, plain ? nb::object(dtypes[nb::int_(type)]) : nb::object()});
    }
  }

  /// Null unless there is such a port, and it takes plain arrays.
  [[nodiscard]] const Port* find(nb::handle name) const {
    PyObject* position = PyDict_GetItem(positions.ptr(), name.ptr());
    const Port* port = position != nullptr ? &list[PyLong_AsSize_t(position)] : nullptr;
    return port != nullptr && port->dtype.is_valid() ? port : nullptr;
  }

  std::vector<Port> list;
  nb::dict positions;
};

class HostRuns {
 public:
  HostRuns(const Session& session, indwell::Device device, const std::optional<Stream>& stream, const nb::dict& dtypes,
           nb::callable forward_log)
      : session_(session),
        device_(std::move(device)),
        stream_(stream.value_or(Stream())),
        lends_(device_.stats().budget == 0),  // else arrays that the caller keeps would use up the budget
        inputs_(session.session.inputs(), dtypes),
        outputs_(session.session.outputs(), dtypes),
        forward_log_(std::move(forward_log)) {}

  /// A list of arrays, or None for arguments that are not plain arrays of the right types under the right names.
  [[nodiscard]] nb::object run(nb::handle names, nb::handle feed) const {
    if (!PyDict_CheckExact(feed.ptr())) return nb::none();
    const auto given = nb::borrow<nb::dict>(feed);
    std::vector<ArrayMemory> memory(given.size());
    std::vector<indwell_input> inputs(given.size());
    std::vector<const Port*> wanted;
    if (!bind(given, memory, inputs) || !choose(names, wanted)) return nb::none();

    std::vector<indwell_output> outputs(wanted.size());
    for (std::size_t i = 0; i < wanted.size(); ++i) outputs[i].name = wanted[i]->name.c_str();
    std::vector<Arrival> arrivals(wanted.size());
    try {
      [[maybe_unused]] const Unlocked::type unlocked{};
      execute(inputs, outputs, arrivals);
    } catch (const indwell::Error&) {
      forward_log();
      throw;
    }
    forward_log();

    nb::list arrays;
    for (std::size_t i = 0; i < wanted.size(); ++i) arrays.append(to_array(*wanted[i], outputs[i].tensor, arrivals[i]));
    return arrays;
  }

 private:
  bool bind(const nb::dict& feed, std::span<ArrayMemory> memory, std::span<indwell_input> inputs) const {
    std::size_t count = 0;
    for (const auto [name, array] : feed) {
      const Port* port = inputs_.find(name);
      if (port == nullptr || count == inputs.size() || !array.type().is(ndarray_)) return false;
      if (const nb::object dtype = nb::getattr(array, dtype_); !dtype.is(port->dtype) && !dtype.equal(port->dtype))
        return false;
      const Py_buffer& view = memory[count].open(array);
      if (view.ndim > INDWELL_MAX_RANK) return false;
      indwell_input& input = inputs[count++];
      input.name = port->name.c_str();
      input.tensor.data = view.buf;
      input.tensor.memory = INDWELL_MEMORY_HOST;
      input.tensor.type = port->type;
      input.tensor.rank = view.ndim;
      std::copy_n(view.shape, view.ndim, input.tensor.shape);
    }
    return count == inputs.size();
  }

  bool choose(nb::handle names, std::vector<const Port*>& wanted) const {
    if (!names.is_none() && !PyList_CheckExact(names.ptr()) && !PyTuple_CheckExact(names.ptr())) return false;
    if (names.is_none() || nb::len(names) == 0) {
      wanted.reserve(outputs_.list.size());
      for (const Port& port : outputs_.list) wanted.push_back(&port);
      return std::ranges::all_of(wanted, [](const Port* port) { return port->dtype.is_valid(); });
    }
    for (const nb::handle name : names) {
      const Port* port = outputs_.find(name);
      if (port == nullptr || std::ranges::find(wanted, port) != wanted.end()) return false;
      wanted.push_back(port);
    }
    return true;
  }

  /// On a GPU, the uploads, the run and every download are queued together, and waited for once.
  void execute(std::span<const indwell_input> inputs, std::span<indwell_output> outputs,
               std::span<Arrival> arrivals) const {
    indwell_run run{};
    run.struct_size = sizeof run;
    run.stream = stream_.handle();
    run.inputs = inputs.data();
    run.input_count = inputs.size();
    run.input_stride = sizeof(indwell_input);
    run.outputs = outputs.data();
    run.output_count = outputs.size();
    run.output_stride = sizeof(indwell_output);
    indwell::check(indwell_session_run(session_.session.handle(), &run, nullptr));

    for (std::size_t i = 0; i < outputs.size(); ++i) arrivals[i].buffer = Buffer<>(outputs[i].tensor.buffer);
    for (Arrival& arrival : arrivals) {
      arrival.size = arrival.buffer.size_bytes();
      if (arrival.size > kLargestCopied && lends_) arrival.loan = Loan::grant(arrival.size);
      if (stream_ && arrival.size > 0) {
        if (arrival.size > kLargestCopied && !arrival.loan) continue;
        const Buffer<> pinned = device_.allocate(arrival.size, indwell::Memory::kPinned);
        pinned.copy_from(stream_, arrival.buffer);
        arrival.buffer = pinned;
      }
      arrival.on_host = arrival.buffer.data();
    }
    if (stream_) stream_.record().wait();
  }

  [[nodiscard]] nb::object to_array(const Port& port, const indwell_tensor& tensor, Arrival& arrival) const {
    const auto shape = nb::steal(PyTuple_New(tensor.rank));
    for (std::int32_t axis = 0; axis < tensor.rank; ++axis)
      PyTuple_SET_ITEM(shape.ptr(), axis, nb::int_(tensor.shape[axis]).release().ptr());
    if (arrival.loan) {
      arrival.loan->buffer = std::move(arrival.buffer);
      const nb::capsule owner(arrival.loan.release(), [](void* loan) noexcept { delete static_cast<Loan*>(loan); });
      return ndarray_(shape, port.dtype, nb::ndarray<nb::numpy, std::uint8_t>(arrival.on_host, {arrival.size}, owner));
    }
    nb::object array = empty_(shape, port.dtype);
    if (arrival.size == 0) return array;
    ArrayMemory memory;
    const std::span bytes(static_cast<std::byte*>(memory.open(array).buf), arrival.size);
    if (arrival.on_host != nullptr) {
      std::memcpy(bytes.data(), arrival.on_host, bytes.size());
    } else {
      [[maybe_unused]] const Unlocked::type unlocked{};
      arrival.buffer.read_into(stream_, bytes);
    }
    return array;
  }

  void forward_log() const {
    std::unique_lock lock(session_.log->mutex);
    if (session_.log->messages.empty()) return;
    lock.unlock();
    forward_log_();
  }

  Session session_;
  indwell::Device device_;
  Stream stream_;
  bool lends_;
  Ports inputs_;
  Ports outputs_;
  nb::callable forward_log_;
  nb::object ndarray_ = nb::module_::import_("numpy").attr("ndarray");
  nb::object empty_ = nb::module_::import_("numpy").attr("empty");
  nb::object dtype_ = nb::steal(PyUnicode_InternFromString("dtype"));
};

}  // namespace

void bind_host_runs(nb::module_& module) {
  nb::class_<HostRuns>(module, "HostRuns")
      .def(nb::init<const Session&, indwell::Device, const std::optional<Stream>&, const nb::dict&, nb::callable>(),
           nb::arg("session"), nb::arg("device"), nb::arg("stream").none(), nb::arg("dtypes"), nb::arg("forward_log"))
      .def("run", &HostRuns::run, nb::arg("names").none(), nb::arg("feed").none());
}
