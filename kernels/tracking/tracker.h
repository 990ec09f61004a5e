// Assigns persistent ids to the objects that a detector finds in consecutive frames.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "tessera/tensor/error.h"
#include "tessera/tensor/limits.h"

namespace tessera::tracking {

struct Params {
  /// A detection with at least this score may start a track. One with a lower score, down to 0.1,
  /// may only continue a track.
  double threshold = 0.5;
  /// How long a track is kept after its last detection, in seconds.
  double max_age = 1;
};

/// Throws an Error that names `threshold` or `max-age`.
TESSERA_API void validate_settings(const Params& params);

struct Detection {
  /// x1, y1, x2, y2, in any unit.
  std::array<float, 4> box;
  float score;
  int32_t class_id;
};

struct Track {
  int64_t id;
  Detection detection;
};

/// Tracks the objects of one stream. Call update() or predict() once for each frame. A returned
/// span is valid until the next call. `time` is in seconds, or nullopt if the frame has no
/// timestamp.
class TESSERA_API Tracker {
 public:
  explicit Tracker(Params params = {});
  /// A moved-from Tracker may only be assigned to or destroyed.
  Tracker(Tracker&&) noexcept;
  Tracker& operator=(Tracker&&) noexcept;
  ~Tracker();

  /// Keeps the tracks.
  void set_params(const Params& params);

  /// Returns one id for each detection, or 0 if it has no confirmed track. Ids start at 1, and stay
  /// within a class. A detection with an empty or inverted box, or a value that is not finite, is
  /// ignored. Throws an Error, and changes nothing, if there are more than
  /// limits::detections_per_frame.
  std::span<const int64_t> update(std::span<const Detection> detections,
                                  std::optional<double> time);

  /// For a frame on which no detector ran: the predicted boxes of the confirmed tracks that the
  /// last update() matched, with their last scores. The boxes may extend beyond the frame.
  std::span<const Track> predict(std::optional<double> time);

  /// Ends all tracks. Ids are never reused.
  void reset();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tessera::tracking
