// Checks preproc's Params, and resolves their defaults. Internal to the library.
#pragma once

#include "tessera/image/geometry.h"
#include "tessera/ops/preproc.h"

namespace tessera::ops::preproc {

struct ResolvedSettings {
  image::ResizeProblem problem;
  /// As Plan::get_slices().
  std::vector<Rect> slices;
  /// For each output channel.
  std::vector<double> border_levels;
};

/// `params` must have passed validate_settings(). Throws an Error if they do not suit their input.
ResolvedSettings resolve_settings(const Params& params);

}  // namespace tessera::ops::preproc
