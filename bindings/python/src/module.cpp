#include "bindings.hpp"

namespace {

using indwell::Device;
using indwell::Event;
using indwell::Stream;

void raise_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const indwell::Error& error) {
    const nb::object type = nb::module_::import_("indwell._errors").attr("Error");
    const nb::object message = nb::bytes(error.what()).attr("decode")("utf-8", "backslashreplace");
    PyErr_SetObject(type.ptr(), type(message, error.code(), error.bytes_needed(), error.bytes_held()).ptr());
  }
}

}  // namespace

NB_MODULE(_core, module) {
  nb::set_leak_warnings(false);  // a program may exit with sessions alive
  nb::register_exception_translator(raise_error);
  module.def("version", indwell::version);
  module.def("diagnose", indwell::diagnose, Unlocked());
  module.def("examine_model", [](const nb::bytes& path) {
    const std::u8string name(path.c_str(), path.c_str() + path.size());
    const nb::gil_scoped_release unlocked;
    return indwell::examine_model(name);
  });
  module.def("configure", [](const std::string& onnxruntime, const std::string& libraries) {
    const indwell_library_options options{sizeof options, onnxruntime.c_str(), libraries.c_str()};
    indwell::check(indwell_configure(&options));
  });

  nb::class_<Event>(module, "Event").def("done", &Event::done).def("wait", &Event::wait, Unlocked());

  nb::class_<Stream>(module, "Stream")
      .def("native", [](const Stream& self) { return reinterpret_cast<std::uintptr_t>(self.native()); })
      .def("synchronize", &Stream::synchronize, Unlocked())
      .def("record", &Stream::record, Unlocked())
      .def("wait", &Stream::wait, Unlocked());

  nb::class_<Device>(module, "Device")
      .def_static(
          "open", [](const std::string& name, std::uint64_t budget) { return Device::named(name, {.budget = budget}); },
          Unlocked())
      .def("is_gpu", &Device::is_gpu)
      .def(
          "index", [](const Device& self) { return self.info().index; }, Unlocked())
      .def("fallback_reason", &Device::fallback_reason)
      .def("create_stream", &Device::create_stream, Unlocked())
      .def("wrap_stream",
           [](const Device& self, std::uintptr_t native) { return self.wrap_stream(reinterpret_cast<void*>(native)); })
      .def("set_budget", &Device::set_budget, Unlocked())
      .def("trim", &Device::trim, Unlocked())
      .def("stats", &Device::stats_json, Unlocked());

  bind_tensors(module);
  bind_sessions(module);
  bind_host_runs(module);
  bind_graphics(module);
  bind_images(module);
  bind_vision(module);
}
