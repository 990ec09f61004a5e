// Times Tessera beside other libraries and the memory floor, and prints Markdown tables.
#include <malloc.h>

#include <cstdio>
#include <fstream>

#include "element.h"
#include "growth.h"
#include "tessera/simd/target.h"
#include "tessera/tensor/error.h"
#include "timing.h"

namespace tessera::bench {
namespace {

constexpr const char* usage = R"(usage: tessera-benchmark [OPTION...] [TEXT...]
Measures the cases whose names have each TEXT in them. TESSERA_SIMD caps Tessera's target.
  --main        the main table (the default)
  --sweep[=N]   N random cases (216): the worst against the floor, and any above 5 us where
                a peer with the same bits is over 10% faster than the C++ API
  --seed=N      of the random cases (8)
  --fixed       the cost of a buffer and of a Plan, and the memory held
  --threads     n-threads=2 against 1
  --growth      the time and memory for ten times the input
  --all         all of these
  --seconds=S   how long to measure each case (0.4; an eighth of it in the sweep)
  --cold        starts each call of the main table and the sweep with its data out of every cache
  --no-peers    leaves out the other libraries
  --no-element  leaves out GStreamer
  --every       prints every case of the sweep
)";

struct Options {
  bool main = false;
  int sweep = 0;
  unsigned seed = 8;
  bool fixed = false;
  bool threads = false;
  bool growth = false;
  double seconds = 0.4;
  bool cold = false;
  bool peers = true;
  bool element = true;
  bool every = false;
  std::vector<std::string> filters;

  std::vector<Case> select(std::vector<Case> cases) const {
    for (const std::string& filter : filters) {
      std::erase_if(cases,
                    [&](const Case& item) { return item.name.find(filter) == std::string::npos; });
    }
    return cases;
  }
};

std::string format_figure(double value) {
  if (std::isnan(value)) return "-";
  const double unit = value < 10 ? 100 : value < 100 ? 10 : 1;
  return text::to_string(std::round(value * unit) / unit);
}

void print(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

void print_row(const std::vector<std::string>& cells) {
  print("| " + text::join(cells, " | ") + " |");
}

void print_heading(std::string_view title, const std::vector<std::string>& columns) {
  print(text::concat("\n", title, "\n"));
  print_row(columns);
  print_row(std::vector<std::string>(columns.size(), "---"));
}

/// Times are in microseconds, and NaN where there is none.
struct Result {
  Case description;
  double element = NAN;
  double api = NAN;
  double floor = NAN;
  std::string kernels;
  /// Fastest first.
  std::vector<std::pair<double, std::string>> peers = {};
  /// The fastest peer whose output has our bits.
  double identical_peer = NAN;

  double get_own_time() const { return std::isnan(element) ? api : element; }
  double best_peer() const { return peers.empty() ? NAN : peers[0].first; }
  double goal() const {
    const double from_peer = best_peer() / description.speedup;
    if (description.baseline == Baseline::scalar_loop) return std::fmin(from_peer, 3 * floor);
    return std::fmax(from_peer, 1.2 * floor);
  }
};

void print_results_heading(std::string_view title) {
  print_heading(title, {"work", "element", "API", "floor", "best peer", "peer / ours",
                        "ours / floor", "goal", "met", "kernels", "other peers"});
}

void print_result(const Result& result) {
  std::vector<std::string> peers;
  peers.reserve(result.peers.size());
  for (const auto& [time, name] : result.peers) peers.push_back(format_figure(time) + ' ' + name);
  if (peers.empty()) peers = {"-"};
  print_row({result.description.name, format_figure(result.element), format_figure(result.api),
             format_figure(result.floor), peers[0],
             format_figure(result.best_peer() / result.get_own_time()),
             format_figure(result.get_own_time() / result.floor), format_figure(result.goal()),
             result.get_own_time() <= result.goal() ? "yes" : "NO", result.kernels,
             text::join(std::span(peers).subspan(1), ", ")});
}

std::vector<Method> get_baselines(const Job& job, const Options& options) {
  const Baseline baseline = job.description().baseline;
  if (baseline == Baseline::plain_histogram) return {make_plain_histogram(job)};
  if (!options.peers || (baseline == Baseline::videoscale && !options.element)) return {};
  if (baseline == Baseline::libraries) return library_methods(job);
  return {baseline == Baseline::videoscale ? videoscale_chain(job) : scalar_loop(job)};
}

/// Every contender writes the one buffer of the element's pool. With an output of its own, the
/// element would find less of it in cache than the others, which keep theirs warm for each other.
void share_output(Pipeline& pipeline, Job& job) {
  std::span<const std::byte> pooled;
  pipeline.run([&](std::span<const std::byte> bytes) { pooled = bytes; });
  job.run();
  if (!std::ranges::equal(pooled, job.output())) {
    throw_error(job.description().name, ": the element and the API give different bytes");
  }
  job.write_to({const_cast<std::byte*>(pooled.data()), pooled.size()});
}

Result measure(const Case& description, const Options& options, double seconds) {
  Job job(description);
  std::optional<Pipeline> pipeline;
  if (options.element) share_output(pipeline.emplace(job), job);
  std::vector<Work> works{
      [&] { job.run(); },
      [&] { run_memory_pass(job.input().first(job.bytes_read()), job.output()); }};
  std::vector<std::string> names;
  std::vector<Job::Match> matches;
  for (const Method& method : get_baselines(job, options)) {
    job.clear_output();
    method.run();
    const Job::Match match = job.compare_result(job.output());
    if (match == Job::Match::different && description.baseline != Baseline::plain_histogram) {
      std::fprintf(stderr, "%s: left out %s, whose result differs\n", description.name.c_str(),
                   method.name.c_str());
      continue;
    }
    works.push_back(method.run);
    names.push_back(method.name);
    matches.push_back(match);
  }
  if (pipeline) works.emplace_back([&] { pipeline->run(); });

  const std::vector<double> times =
      options.cold ? measure_min_cold_times(works, seconds, [&] { job.evict(); })
                   : measure_min_times(works, seconds);
  Result result{description,

                pipeline ? times.back() : NAN, times[0], times[1],
                text::join(job.plan().get_kernel_names(), ", ")};
  for (size_t i = 0; i < names.size(); ++i) {
    result.peers.emplace_back(times[2 + i], names[i]);
    if (matches[i] == Job::Match::identical)
      result.identical_peer = std::fmin(result.identical_peer, times[2 + i]);
  }
  std::ranges::sort(result.peers);
  return result;
}

void main_table(const Options& options) {
  print_results_heading("Least times in microseconds, on one thread:");
  const std::vector<Case> cases = options.select(main_cases());
  int met = 0;
  for (const Case& description : cases) {
    const Result result = measure(description, options, options.seconds);
    met += static_cast<int>(result.get_own_time() <= result.goal());
    print_result(result);
  }
  print(text::concat('\n', met, " of ", cases.size(), " goals are met."));
}

void sweep(const Options& options) {
  if (options.every) print_results_heading("Random cases:");
  std::vector<Result> large;
  for (const Case& description : options.select(random_cases(options.sweep, options.seed))) {
    const Result result = measure(description, options, options.seconds / 8);
    if (options.every) print_result(result);
    if (result.api > 5) large.push_back(result);
  }
  std::ranges::sort(large, {}, [](const Result& item) { return item.floor / item.get_own_time(); });
  print_results_heading(text::concat("The worst against the floor, of the ", large.size(),
                                     " random cases that take over 5 us:"));
  std::ranges::for_each(std::span(large).first(std::min<size_t>(large.size(), 10)), print_result);

  const auto get_ratio = [](const Result& result) { return result.identical_peer / result.api; };
  const size_t comparable_count =
      std::ranges::count_if(large, [&](const Result& result) { return get_ratio(result) > 0; });
  std::erase_if(large, [&](const Result& result) { return !(get_ratio(result) < 1 / 1.1); });
  std::ranges::sort(large, {}, get_ratio);
  print_results_heading(text::concat("A peer gives the same bits in ", comparable_count,
                                     " of them, and is over 10% faster than the API in ",
                                     large.size(), ':'));
  std::ranges::for_each(large, print_result);
}

double heap_kib() {
  const struct mallinfo2 info = mallinfo2();
  return (info.uordblks + info.hblkhd) / 1024.0;
}

void fixed_costs(const Options& options) {
  print_heading("Fixed costs, in microseconds and in KiB of heap beyond one output:",
                {"work", "element", "API", "building a Plan", "workspace", "held by the element"});
  for (const Case& description : options.select(fixed_cost_cases())) {
    const Job job(description);
    Pipeline(job).run();  // The first of its kind also sets its class up.
    const double before = heap_kib();
    Pipeline pipeline(job);
    pipeline.run();
    const double held = heap_kib() - before - job.output().size() / 1024.0;
    const std::vector<double> times = measure_min_times(
        {[&] { pipeline.run(); }, [&] { job.run(); }, [&] { make_plan(description.params); }},
        options.seconds / 2);
    print_row({description.name, format_figure(times[0]), format_figure(times[1]),
               format_figure(times[2]),
               format_figure(job.plan().workspace_requirements().bytes / 1024.0),
               format_figure(held)});
  }
}

void threads(const Options& options) {
  print_heading("Through the element, in microseconds:",
                {"work", "n-threads=1", "n-threads=2", "speed-up"});
  for (const Case& description : options.select(thread_cases())) {
    const Job job(description);
    Pipeline one(job, 1);
    Pipeline two(job, 2);
    const std::vector<double> times =
        measure_min_times({[&] { one.run(); }, [&] { two.run(); }}, options.seconds);
    print_row({description.name, format_figure(times[0]), format_figure(times[1]),
               format_figure(times[0] / times[1])});
  }
}

void print_growth(const Options& options) {
  print_heading("Through the element, in microseconds:",
                {"work", "time", "for ten times the input", "ratio", "peak memory / input"});
  for (const auto& [name, times, memory_ratio] : measure_growth(options.seconds)) {
    print_row({name, format_figure(times[0]), format_figure(times[1]),
               format_figure(times[1] / times[0]), format_figure(memory_ratio)});
  }
}

std::string processor() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("model name") || line.starts_with("CPU part")) {
      return text::join(text::split(line, ":"), " ");
    }
  }
  return "unknown processor";
}

Options parse(std::span<char*> arguments) {
  Options options;
  for (const std::string_view argument : arguments) {
    const std::string_view name = argument.substr(0, argument.find('='));
    const std::string_view value = argument.substr(std::min(name.size() + 1, argument.size()));
    bool known = false;
    const auto is = [&](std::string_view option, bool is_table = false) {
      const bool matches = name == option || (is_table && name == "--all");
      known |= matches;
      return matches;
    };
    if (is("--main", true)) options.main = true;
    if (is("--sweep", true)) options.sweep = value.empty() ? 216 : text::parse_integer(value, name);
    if (is("--seed")) options.seed = text::parse_integer(value, name);
    if (is("--fixed", true)) options.fixed = true;
    if (is("--threads", true)) options.threads = true;
    if (is("--growth", true)) options.growth = true;
    if (is("--seconds")) options.seconds = std::max(1e-6, text::parse_real(value, name));
    if (is("--cold")) options.cold = true;
    if (is("--no-peers")) options.peers = false;
    if (is("--no-element")) options.element = false;
    if (is("--every")) options.every = true;
    if (!known && name.starts_with('-')) throw_error(usage);
    if (!known) options.filters.emplace_back(argument);
  }
  options.main |= options.sweep == 0 && !options.fixed && !options.threads && !options.growth;
  return options;
}

}  // namespace
}  // namespace tessera::bench

int main(int argc, char** argv) try {
  using namespace tessera;
  using namespace bench;
  const Options options = parse({argv + 1, argv + argc});
  std::vector<std::string> names;
  if (options.peers) {
    for (const Peer* peer : peers()) names.push_back(peer->name());
  }
  if (options.element || options.fixed || options.threads || options.growth) start_gstreamer();
  print(text::concat(
      "Target ", simd::current_target(), "; ", processor(),
      "; peers, each on its own best target: ", names.empty() ? "none" : text::join(names, ", ")));
  if (options.main) main_table(options);
  if (options.sweep > 0) sweep(options);
  if (options.fixed) fixed_costs(options);
  if (options.threads) threads(options);
  if (options.growth) print_growth(options);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
