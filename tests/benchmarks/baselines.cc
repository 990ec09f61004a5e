#include "baselines.h"

#include <dlfcn.h>

#include <deque>
#include <filesystem>
#include <numeric>
#include <set>

#include "tessera/tensor/error.h"
#include "timing.h"

namespace tessera::bench {
namespace {

using namespace ops;

/// Calls that run in turn.
struct Chain {
  std::set<std::string> libraries;
  std::vector<Work> calls;

  void operator()() const {
    for (const Work& call : calls) call();
  }
};
/// Nothing, where the libraries cannot do it.
using Maybe = std::optional<Chain>;

Maybe operator+(Maybe first, const Maybe& second) {
  if (!first || !second) return {};
  first->libraries.insert(second->libraries.begin(), second->libraries.end());
  first->calls.insert(first->calls.end(), second->calls.begin(), second->calls.end());
  return first;
}

Maybe fastest(std::vector<Maybe> chains) {
  std::erase(chains, std::nullopt);
  if (chains.size() == 1) return chains[0];
  Maybe best;
  double minimum = INFINITY;
  for (const Maybe& chain : chains) {
    double time = measure_time(std::ref(*chain));
    // The first call may have set something up, but a slow one is not worth repeating.
    for (int again = 0; again < 4 && time < std::min(3 * minimum + 1000, 20e3); ++again) {
      time = std::min(time, measure_time(std::ref(*chain)));
    }
    if (time < minimum) std::tie(best, minimum) = std::pair(chain, time);
  }
  return best;
}

/// Drops loops of one step and joins those that continue each other.
void simplify(std::vector<LoopNest::Loop>& loops) {
  std::erase_if(loops, [](const LoopNest::Loop& loop) { return loop.extent == 1; });
  std::ranges::sort(loops, std::greater(), &LoopNest::Loop::to);
  for (size_t at = loops.size(); at-- > 1;) {
    const auto [extent, from, to] = loops[at];
    if (loops[at - 1].from != extent * from || loops[at - 1].to != extent * to) continue;
    loops[at - 1] = {loops[at - 1].extent * extent, from, to};
    loops.erase(loops.begin() + at);
  }
  if (loops.empty()) loops.push_back({1, 1, 1});
  if (loops.size() == 1) {
    loops.insert(loops.begin(),
                 {1, loops[0].extent * loops[0].from, loops[0].extent * loops[0].to});
  }
}

/// The strides of `dense` in elements, along each axis of `other` that has the same name.
Index strides_along(const TensorSpec& other, const TensorSpec& dense) {
  const Index own = TensorSpec{dense.shape, Type::uint8}.byte_strides().bytes;
  Index strides{};
  for (size_t axis = 0; axis < other.shape.rank(); ++axis) {
    strides[axis] = own.at(dense.axis_names().find(other.axis_names()[axis]));
  }
  return strides;
}

LoopNest conversion(const TensorSpec& from, std::byte* source, const TensorSpec& to,
                    std::byte* target) {
  return {source,
          target,
          from.type,
          to.type,
          from.quantization.scale(0) / to.quantization.scale(0),
          from.quantization.zero_point(0),
          to.quantization.zero_point(0)};
}

/// A part of an image. In NV12 it must start at an even pixel.
Image window(Image image, const Rect& rect) {
  const int pixel_bytes = pixel_format(image.format).components[0].step;
  image.planes[0] += rect.y * image.strides[0] + rect.x * pixel_bytes;
  if (image.format == "NV12") image.planes[1] += rect.y / 2 * image.strides[1] + rect.x;
  image.width = rect.width;
  image.height = rect.height;
  return image;
}

/// Finds the fastest chain for one job, and owns what lies between its calls.
class Planner {
 public:
  Planner(const Job& job, std::span<const Peer* const> libraries)
      : job_(job), libraries_(libraries) {}

  Maybe plan() {
    const TensorSpec& input = job_.plan().input();
    const TensorSpec& output = job_.plan().output();
    const LoopNest whole = conversion(input, job_.input().data(), output, job_.output().data());
    if (const auto* plan = job_.plan_if<preproc::Plan>()) return preprocess(*plan);
    if (job_.plan_if<histogram::Plan>() != nullptr) {
      return ask(&Peer::histogram, frame(), reinterpret_cast<int32_t*>(job_.output().data()));
    }
    if (const auto* plan = job_.plan_if<permute::Plan>()) {
      const Index own = TensorSpec{input.shape, Type::uint8}.byte_strides().bytes;
      Index strides{};
      std::ranges::transform(plan->params().permutation, strides.begin(),
                             [&](int64_t axis) { return own[axis]; });
      return by_boxes(whole, output, strides, true);
    }
    return transfer(whole, input, output);
  }

 private:
  template <typename Offer, typename... Arguments>
  Maybe ask(Offer offer, const Arguments&... arguments) const {
    std::vector<Maybe> chains;
    for (const Peer* library : libraries_) {
      for (const Work& way : (library->*offer)(arguments...)) {
        chains.emplace_back(Chain{{library->name()}, {way}});
      }
    }
    return fastest(chains);
  }

  std::byte* scratch(size_t bytes, int value = 0) {
    // Some libraries read a little past the end.
    const std::span<std::byte> memory =
        scratch_.emplace_back(TensorRequirements{bytes + 64}).bytes();
    std::ranges::fill(memory, static_cast<std::byte>(value));
    return memory.data();
  }

  /// Between a dense tensor and `tiled`, with one call or one loop of calls for each box.
  Maybe by_boxes(const LoopNest& whole, const TensorSpec& tiled, const Index& dense,
                 bool to_tiles) {
    const int64_t size = type_info(tiled.type).bits / 8;
    Maybe chain = Chain();
    for (const Box& box : plan_tiles(tiled).boxes) {
      if (box.content != Box::Content::values) continue;
      LoopNest loop_nest = whole;
      // Byte planes are moved as bytes.
      const int64_t plane_count = box.byte_stride > 1 ? size : 1;
      if (plane_count > 1 && !loop_nest.is_move()) return {};
      (to_tiles ? loop_nest.to : loop_nest.from) += box.offset;
      (to_tiles ? loop_nest.from : loop_nest.to) +=
          std::inner_product(dense.begin(), dense.end(), box.origin.begin(), int64_t{0}) *
          (to_tiles ? loop_nest.from_bytes() : loop_nest.to_bytes());
      if (plane_count > 1) loop_nest.from_type = loop_nest.to_type = Type::uint8;
      loop_nest.loops = {{plane_count, 1, box.byte_stride}};
      for (const Box::Digit& digit : box.digits) {
        loop_nest.loops.push_back({digit.extent, digit.step * dense[digit.axis] * plane_count,
                                   digit.stride * plane_count / size});
      }
      for (LoopNest::Loop& loop : loop_nest.loops) {
        if (!to_tiles) std::swap(loop.from, loop.to);
      }
      simplify(loop_nest.loops);
      chain = chain + ask(&Peer::convert, loop_nest);
    }
    return chain;
  }

  /// In one pass, or in two: one that converts the dense tensor and one that moves elements.
  Maybe transfer(const LoopNest& whole, const TensorSpec& from, const TensorSpec& to) {
    const bool to_tiles = !to.layout.is_dense() || from.type == Type::float32;
    const TensorSpec& tiled = to_tiles ? to : from;
    const Index strides = strides_along(tiled, to_tiles ? from : to);
    Maybe direct = by_boxes(whole, tiled, strides, to_tiles);
    if (from.layout == to.layout) return direct;

    LoopNest convert = whole;
    LoopNest move{whole.from, whole.to, tiled.type, tiled.type};
    convert.loops = {{tiled.shape.elements(), 1, 1}};
    simplify(convert.loops);
    (to_tiles ? convert.to : convert.from) = (to_tiles ? move.from : move.to) =
        scratch(type_info(tiled.type).bytes(tiled.shape.elements()));
    const Maybe converting = ask(&Peer::convert, convert);
    const Maybe moving = converting ? by_boxes(move, tiled, strides, to_tiles) : Maybe();
    return fastest({direct, to_tiles ? converting + moving : moving + converting});
  }

  Image frame() const {
    const FrameSpec& spec = *job_.frame();
    Image image{
        spec.format->name, static_cast<int>(spec.width), static_cast<int>(spec.height), {}, {}};
    for (size_t index = 0; index < job_.planes().size(); ++index) {
      const FrameView::Plane& plane = job_.planes()[index];
      image.planes.at(index) =
          reinterpret_cast<uint8_t*>(&job_.input().back() + 1) - plane.memory.size();
      image.strides.at(index) = plane.stride;
    }
    return image;
  }

  Image new_image(std::string_view format, int width, int height, int value = 0) {
    const int stride = width * pixel_format(format).components[0].step;
    auto* pixels = reinterpret_cast<uint8_t*>(scratch(
        size_t{1} * stride * height * (format == "NV12" || format == "I420" ? 3 : 2) / 2, value));
    uint8_t* const chroma = pixels + stride * height;
    const int chroma_stride = format == "I420" ? stride / 2 : stride;
    return {format,
            width,
            height,
            {pixels, chroma, chroma + chroma_stride * height / 2},
            {stride, chroma_stride, chroma_stride}};
  }

  /// Scaling the planes before converting them, or after.
  Maybe to_rgb(const Image& from, const Image& to, preproc::Interpolation filter) {
    if (from.format == "RGB") return ask(&Peer::resize, from, to, filter);
    if (from.width == to.width && from.height == to.height && from.format != "YUY2")
      return ask(&Peer::recolor, from, to);
    const Image full = new_image("RGB", from.width, from.height);
    std::vector<Maybe> chains{ask(&Peer::recolor, from, full) + to_rgb(full, to, filter)};
    if (from.format == "YUY2") {
      const Image planar = new_image("NV12", from.width, from.height);
      chains.push_back(ask(&Peer::recolor, from, planar) + to_rgb(planar, to, filter));
    } else if (from.format == "GRAY8" || (to.width % 2 == 0 && to.height % 2 == 0)) {
      const Image small = new_image(from.format, to.width, to.height);
      chains.push_back(ask(&Peer::resize, from, small, filter) + ask(&Peer::recolor, small, to));
    }
    return fastest(chains);
  }

  /// Scales, then rotates the smaller image, and then converts it.
  Maybe to_rotated_rgb(const Image& from, const Image& to, const preproc::Params& params) {
    const int degrees = 90 * static_cast<int>(params.input.orientation);
    const bool is_transposed = degrees != 180;
    const Image scaled = new_image(from.format, is_transposed ? to.height : to.width,
                                   is_transposed ? to.width : to.height);
    const Image upright = new_image("I420", to.width, to.height);
    return ask(&Peer::resize, from, scaled, params.interpolation) +
           ask(&Peer::rotate, scaled, upright, degrees) + ask(&Peer::recolor, upright, to);
  }

  Maybe preprocess(const preproc::Plan& plan) {
    const int64_t width = *plan.params().width;
    const int64_t height = *plan.params().height;
    std::vector<Rect> regions = job_.description().regions;
    if (regions.empty()) regions = {job_.frame()->visible()};
    const int64_t batch = std::ssize(regions);
    const Image images = new_image("RGB", width, height * batch, plan.params().border);
    Maybe chain = Chain();
    for (int64_t index = 0; index < batch; ++index) {
      const Rect& region = regions[index];
      Rect content = plan.get_content_rect(region);
      content.y += index * height;
      const Image source = window(frame(), region);
      chain = chain + (plan.params().input.orientation == Orientation::identity
                           ? to_rgb(source, window(images, content), plan.params().interpolation)
                           : to_rotated_rgb(source, window(images, content), plan.params()));
    }
    if (!chain) return {};
    const TensorSpec pixels{
        {batch, height, width, 3}, Type::uint8, Layout::parse("NHWC"), {}, {{1.0F / 255}}};
    auto* source = reinterpret_cast<std::byte*>(images.planes[0]);
    const LoopNest encode = conversion(pixels, source, plan.output(), job_.output().data());
    chain = chain + transfer(encode, pixels, plan.output());
    return plan.get_slices().empty() ? chain
                                     : fastest({chain, slice_converted_frame(plan, encode)});
  }

  /// Converts the whole frame once, and then encodes each slice of that into an NHWC output.
  Maybe slice_converted_frame(const preproc::Plan& plan, LoopNest encode) {
    const Image full = new_image("RGB", frame().width, frame().height);
    Maybe chain = ask(&Peer::recolor, frame(), full);
    for (const Rect& slice : plan.get_slices()) {
      encode.from = reinterpret_cast<std::byte*>(window(full, slice).planes[0]);
      encode.loops = {{slice.height, full.strides[0], 3 * slice.width}, {3 * slice.width, 1, 1}};
      chain = chain + ask(&Peer::convert, encode);
      encode.to += 3 * slice.width * slice.height * encode.to_bytes();
    }
    return chain;
  }

  const Job& job_;
  std::span<const Peer* const> libraries_;
  std::deque<Memory> scratch_;
};

std::vector<const Peer*> load_peers() {
  // OpenMP reads this when it is loaded.
  setenv("OMP_NUM_THREADS", "1", 1);
  const auto directory = std::filesystem::canonical("/proc/self/exe").parent_path();
  std::vector<const Peer*> loaded;
  for (const std::string_view name : text::split(TESSERA_PEERS, " ")) {
    void* module = dlopen((directory / text::concat(name, ".so")).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (module == nullptr) throw_error(dlerror());
    loaded.push_back(reinterpret_cast<decltype(&tessera_peer)>(dlsym(module, "tessera_peer"))());
  }
  return loaded;
}

}  // namespace

std::span<const Peer* const> peers() {
  static const std::vector<const Peer*> all = load_peers();
  return all;
}

Method make_plain_histogram(const Job& job) {
  const histogram::Plan plan({*job.frame()});
  const auto workspace = std::make_shared<Memory>(plan.workspace_requirements());
  return {"with no grid",
          [plan, workspace, frame = FrameView(*job.frame(), job.planes()), output = job.output()] {
            run(plan, frame, plan.output_view(output), workspace->bytes());
          }};
}

std::vector<Method> library_methods(const Job& job) {
  std::vector<Method> methods;
  for (size_t index = 0; index <= peers().size(); ++index) {
    const bool is_mix = index == peers().size();
    const auto planner =
        std::make_shared<Planner>(job, is_mix ? peers() : peers().subspan(index, 1));
    const Maybe chain = planner->plan();
    if (!chain || (is_mix && chain->libraries.size() == 1)) continue;
    methods.push_back(
        {text::join(chain->libraries, " + "), [planner, calls = *chain] { calls(); }});
  }
  return methods;
}

}  // namespace tessera::bench
