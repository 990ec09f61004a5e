// Runs each decoder case once between two markers, for estimate_cycles.py to trace.
#include <unistd.h>

#include <cstdio>

#include "cases.h"

int main(int argc, char** argv) try {
  using namespace tessera::bench;
  const std::vector<std::string_view> filters(argv + 1, argv + argc);
  for (const DecoderCase& entry : list_decoder_cases(filters)) {
    const DecoderJob job = entry.make_job();
    std::printf("%s\tTessera\n", entry.name.c_str());
    getppid();
    job.run();
    getppid();
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
