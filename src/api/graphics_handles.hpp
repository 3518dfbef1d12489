#pragma once

#include "api/entry.hpp"
#include "device/imports.hpp"

struct indwell_texture : iw::api::Handle<iw::Texture> {
  using Handle::Handle;
};
struct indwell_semaphore : iw::api::Handle<iw::Semaphore> {
  using Handle::Handle;
};
