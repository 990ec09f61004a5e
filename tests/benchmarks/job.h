// One piece of work, with its memory, ready to be timed.
#pragma once

#include <algorithm>
#include <functional>
#include <variant>

#include "tessera/ops/detessdequant.h"
#include "tessera/ops/histogram.h"
#include "tessera/ops/permute.h"
#include "tessera/ops/preproc.h"
#include "tessera/ops/quanttess.h"
#include "tessera/tensor/text.h"

namespace tessera::bench {

using AnyParams =
    std::variant<ops::preproc::Params, ops::quanttess::Params, ops::detessdequant::Params,
                 ops::permute::Params, ops::histogram::Params>;
using AnyPlan = std::variant<ops::preproc::Plan, ops::quanttess::Plan, ops::detessdequant::Plan,
                             ops::permute::Plan, ops::histogram::Plan>;
AnyPlan make_plan(const AnyParams& params);

inline constexpr std::array filter_names{"bilinear", "nearest",   "area",
                                         "bicubic",  "antialias", "antialias-bicubic"};
/// The values of video-direction, in the order of Orientation.
inline constexpr std::array direction_names{"identity", "90r",  "180",   "90l",
                                            "horiz",    "vert", "ul-lr", "ur-ll"};

/// What a video frame shows. Tensors are always noise.
enum class Content : uint8_t { photo, smooth, flat, noise };
/// What a case is measured against.
enum class Baseline : uint8_t { libraries, videoscale, scalar_loop, plain_histogram };

struct Case {
  std::string name;
  AnyParams params;
  Content content = Content::photo;
  Baseline baseline = Baseline::libraries;
  /// The goal: this many times the best peer's speed.
  double speedup = 2;
  std::vector<Rect> regions = {};
};

std::vector<Case> main_cases();
/// The same ones on every machine.
std::vector<Case> random_cases(int count, unsigned seed);
/// A tiny one, and then a 1080p one, for each element.
std::vector<Case> fixed_cost_cases();
std::vector<Case> thread_cases();

class Job {
 public:
  explicit Job(Case benchmark_case);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  const Case& description() const { return case_; }
  template <typename Plan>
  const Plan* plan_if() const {
    return std::get_if<Plan>(&plan_);
  }
  const ops::PlanBase& plan() const;
  /// Null for a tensor.
  const FrameSpec* frame() const { return frame_; }
  std::span<const FrameView::Plane> planes() const { return planes_; }
  std::span<std::byte> input() const { return input_.bytes(); }
  std::span<std::byte> output() const { return output_; }
  /// How much of the input the job needs.
  size_t bytes_read() const;

  /// Puts the output in someone else's memory from now on.
  void write_to(std::span<std::byte> output);
  /// Drops the input and the output from every cache, as if devices had used them last.
  void evict() const;

  /// Through the C++ API.
  void run() const { run_(); }
  /// Leaves the output's padding, and none of its values.
  void clear_output() const;
  /// `close` is as near as another library's arithmetic can be expected to come.
  enum class Match : uint8_t { different, close, identical };
  Match compare_result(std::span<const std::byte> other) const;

 private:
  void make_frame();
  std::function<void()> bind(std::span<const std::byte> input) const;

  Case case_;
  AnyPlan plan_;
  const FrameSpec* frame_ = nullptr;
  std::vector<FrameView::Plane> planes_;
  Memory input_;
  Memory own_output_;
  std::span<std::byte> output_;
  Memory workspace_;
  std::function<void()> run_;
};

/// A plain vector pass that reads all of one and writes all of the other.
void run_memory_pass(std::span<const std::byte> input, std::span<std::byte> output);
void evict_from_caches(std::span<const std::byte> memory);

}  // namespace tessera::bench
