// Runs each case of the main table once between two markers, for estimate_cycles.py to trace.
#include <unistd.h>

#include <cstdio>

#include "baselines.h"

int main(int argc, char** argv) try {
  using namespace tessera::bench;
  std::vector<std::string_view> filters(argv + 1, argv + argc);
  const bool has_peers = std::erase(filters, "--no-peers") == 0;
  for (Case description : main_cases()) {
    const auto matches = [&](std::string_view text) { return description.name.contains(text); };
    if (description.baseline == Baseline::videoscale || !std::ranges::all_of(filters, matches))
      continue;
    // Generating an image would take far longer than the work.
    if (matches("histogram") && description.content != Content::noise) continue;
    description.content = Content::noise;
    const Job job(description);
    std::vector<Method> methods{{"Tessera", [&] { job.run(); }}};
    if (has_peers && description.baseline == Baseline::libraries)
      methods.append_range(library_methods(job));
    for (const Method& method : methods) {
      std::printf("%s\t%s\n", description.name.c_str(), method.name.c_str());
      getppid();
      method.run();
      getppid();
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
