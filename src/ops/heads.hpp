#pragma once

// What the operators of attention share. A tensor of heads is [batch][head][position][size].

#include "ops/call.hpp"

namespace iw::ops {

/// From and to [batch][position][heads x size].
Ref split_heads(Ref x, Dim heads);
Ref join_heads(Ref x);

Ref scaled_scores(const Call& call, Ref queries, Ref keys);
Ref capped(Ref scores, double cap);
Ref weights_of(Ref scores);

/// Several heads of queries may share one of keys and values.
Ref grouped_scores(const Call& call, Ref queries, Ref keys);
Ref grouped_sums(Ref weights, Ref values);

/// Turns the start of each head by the angles whose cosines and sines are [batch][position][pair].
Ref rotated(Ref x, Ref cosines, Ref sines, Dim length, bool interleaved);

}  // namespace iw::ops
