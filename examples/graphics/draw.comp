// Draws noise that differs for every pixel and frame. headless::drawn_pixel is the same function.
#version 450

layout(local_size_x = 16, local_size_y = 16) in;
layout(binding = 0, rgba8) uniform writeonly image2D target;
layout(push_constant) uniform Constants { uint frame; };

void main() {
  uvec2 at = gl_GlobalInvocationID.xy;
  if (any(greaterThanEqual(at, uvec2(imageSize(target))))) return;
  uint bits = (at.x + at.y * 7919u + frame * 104729u) * 2654435761u;
  imageStore(target, ivec2(at), unpackUnorm4x8(bits >> 8 | 0xff000000u));
}
