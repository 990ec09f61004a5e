#include "tessera/tracking/tracker.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "tessera/tracking/frame_clock.h"
#include "tessera/tracking/matcher.h"
#include "tessera/tracking/motion_model.h"

namespace tessera::tracking {
namespace lifecycle {

/// A track that is covered by another is confirmed once it has matched for this many seconds.
constexpr double covered_confirmation_time = 0.5;

struct TrackState {
  MotionModel motion;
  /// Of the last detection.
  float score;
  int32_t class_id;
  /// Whether Matcher::is_covered() held for the last detection, while the track is unconfirmed.
  bool was_covered;
  /// 0 until the track is confirmed.
  int64_t id = 0;
  /// Whether the last update matched or started it. Otherwise it is lost.
  bool is_active = true;
  double time_since_start = 0;
  double time_since_detection = 0;
};

/// What belongs to one stream, and is discarded by reset().
struct StreamState {
  FrameClock clock;
  bool has_update = false;
  double time_since_update = 0;
  /// The time between the last two updates.
  double update_interval = 0.5;
};

}  // namespace lifecycle

void validate_settings(const Params& params) {
  if (!(params.threshold >= 0 && params.threshold <= 1)) {
    throw_error("threshold must be in 0..1, not ", params.threshold);
  }
  if (!std::isfinite(params.max_age) || params.max_age < 0) {
    throw_error("max-age must be a finite number of seconds, at least 0, not ", params.max_age);
  }
}

class __attribute__((visibility("hidden"))) Tracker::Impl {
 public:
  void set_params(const Params& params) {
    validate_settings(params);
    params_ = params;
  }

  std::span<const int64_t> update(std::span<const Detection> detections,
                                  std::optional<double> time) {
    if (std::ssize(detections) > limits::detections_per_frame) {
      throw_error("the frame has ", detections.size(), " detections, but the tracker's limit is ",
                  limits::detections_per_frame);
    }
    advance_tracks(time);
    ids_.clear();
    ids_.resize(detections.size());
    matcher_.set_detections(detections, params_.threshold);

    for (TrackState& track : tracks_) track.is_active = false;
    match_tracks(/*confirmed=*/true, Matcher::ScoreRange::high);
    match_tracks(/*confirmed=*/true, Matcher::ScoreRange::low);
    match_tracks(/*confirmed=*/false, Matcher::ScoreRange::high);
    std::erase_if(tracks_,
                  [](const TrackState& track) { return track.id == 0 && !track.is_active; });
    start_tracks();
    enforce_track_limit();

    if (stream_.has_update) stream_.update_interval = stream_.time_since_update;
    stream_.has_update = true;
    stream_.time_since_update = 0;
    return ids_;
  }

  std::span<const Track> predict(std::optional<double> time) {
    advance_tracks(time);
    predictions_.clear();
    for (const TrackState& track : tracks_) {
      if (track.id == 0 || !track.is_active) continue;
      const Rectangle box = track.motion.get_box();
      const Detection detection{{float(box.x1), float(box.y1), float(box.x2), float(box.y2)},
                                track.score,
                                track.class_id};
      // The conversion to float can overflow, or round both edges to one value.
      if (is_valid(detection)) predictions_.push_back({track.id, detection});
    }
    return predictions_;
  }

  void reset() {
    tracks_.clear();
    stream_ = {};
  }

 private:
  using TrackState = lifecycle::TrackState;

  /// Moves the tracks to the frame's time, and removes those that have expired.
  void advance_tracks(std::optional<double> time) {
    const double step = stream_.clock.advance(time);
    stream_.time_since_update += step;
    for (TrackState& track : tracks_) {
      track.motion.predict(step);
      track.time_since_start += step;
      track.time_since_detection += step;
    }
    // An active track must reach the next update, even if updates are more than max_age apart.
    const double max_active_age = std::max(params_.max_age, 2 * stream_.update_interval);
    std::erase_if(tracks_, [&](const TrackState& track) {
      return track.time_since_detection > (track.is_active ? max_active_age : params_.max_age);
    });
  }

  /// One pass over the confirmed or the unconfirmed tracks that have no detection yet.
  void match_tracks(bool confirmed, Matcher::ScoreRange score_range) {
    queries_.clear();
    for (int32_t index = 0; index < std::ssize(tracks_); ++index) {
      const TrackState& track = tracks_[index];
      if (!track.is_active && (track.id != 0) == confirmed) {
        queries_.push_back({track.motion.get_box(), track.class_id, track.id, index});
      }
    }
    matcher_.match(queries_, score_range);
    for (const Matcher::Query& query : queries_) {
      if (query.candidate_index == Assignment::unmatched) continue;
      continue_track(tracks_[query.track_index], matcher_.get_candidates()[query.candidate_index]);
    }
  }

  void continue_track(TrackState& track, const Matcher::Candidate& candidate) {
    track.motion.correct(to_rectangle(candidate.detection));
    track.score = candidate.detection.score;
    track.is_active = true;
    track.time_since_detection = 0;
    if (track.id == 0) {
      const bool is_covered = matcher_.is_covered(candidate);
      if ((!is_covered && !track.was_covered) ||
          track.time_since_start >= lifecycle::covered_confirmation_time) {
        track.id = ++last_id_;
      }
      track.was_covered = is_covered;
    }
    ids_[candidate.input_index] = track.id;
  }

  void start_tracks() {
    for (const Matcher::Candidate& candidate : matcher_.get_candidates()) {
      if (candidate.track_id || candidate.score_range != Matcher::ScoreRange::high) continue;
      const Detection& detection = candidate.detection;
      // The first frame has no predecessor to confirm a track with.
      const int64_t id = stream_.has_update ? 0 : ++last_id_;
      tracks_.push_back({.motion = MotionModel(to_rectangle(detection)),
                         .score = detection.score,
                         .class_id = detection.class_id,
                         .was_covered = id == 0 && matcher_.is_covered(candidate),
                         .id = id});
      ids_[candidate.input_index] = id;
    }
  }

  /// Removes the tracks that have been lost longest.
  void enforce_track_limit() {
    static_assert(limits::tracks >= limits::detections_per_frame, "active tracks must all fit");
    if (std::ssize(tracks_) <= limits::tracks) return;
    const auto end = tracks_.begin() + limits::tracks;
    std::ranges::nth_element(tracks_, end, {}, [](const TrackState& track) {
      return track.is_active ? -1 : track.time_since_detection;
    });
    tracks_.erase(end, tracks_.end());
  }

  Params params_;
  lifecycle::StreamState stream_;
  int64_t last_id_ = 0;
  std::vector<TrackState> tracks_;
  Matcher matcher_;
  std::vector<Matcher::Query> queries_;
  std::vector<int64_t> ids_;
  std::vector<Track> predictions_;
};

Tracker::Tracker(Params params) : impl_(std::make_unique<Impl>()) { set_params(params); }
Tracker::Tracker(Tracker&&) noexcept = default;
Tracker& Tracker::operator=(Tracker&&) noexcept = default;
Tracker::~Tracker() = default;

void Tracker::set_params(const Params& params) { impl_->set_params(params); }

std::span<const int64_t> Tracker::update(std::span<const Detection> detections,
                                         std::optional<double> time) {
  return impl_->update(detections, time);
}

std::span<const Track> Tracker::predict(std::optional<double> time) { return impl_->predict(time); }

void Tracker::reset() { impl_->reset(); }

}  // namespace tessera::tracking
