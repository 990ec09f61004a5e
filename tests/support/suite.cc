#include "suite.h"

#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <filesystem>

namespace tessera::test {
namespace {

struct Test {
  TTest description;
  void (*body)();
};

std::deque<Test>& get_tests() {
  static std::deque<Test> all;
  return all;
}

struct SkippedTest {};
/// In shared memory, since Check runs each test in a child process.
bool* has_skipped_test = nullptr;

void run_test(int index) {
  std::string failure;
  try {
    get_tests()[index].body();
  } catch (const SkippedTest&) {
    *has_skipped_test = true;
  } catch (const std::exception& error) {
    failure = error.what();
  }
  ck_assert_msg(failure.empty(), "%.2000s", failure.c_str());
}

}  // namespace

bool add_test(const char* name, const char* file, int line, void (*body)()) {
  get_tests().push_back({{name, run_test, file, line}, body});
  return true;
}

int run_tests(const char* suite_name) {
  Suite* suite = suite_create(suite_name != nullptr ? suite_name : "all");
  has_skipped_test = static_cast<bool*>(
      mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  int test_count = 0;
  for (int index = 0; index < std::ssize(get_tests()); ++index) {
    const TTest& description = get_tests()[index].description;
    if (suite_name != nullptr && std::filesystem::path(description.file).stem() != suite_name) {
      continue;
    }
    ++test_count;
    TCase* test_case = tcase_create(description.name);
    // Long enough for an emulator; it only ends hangs.
    tcase_set_timeout(test_case, 600);
    tcase_add_loop_test(test_case, &description, index, index + 1);
    suite_add_tcase(suite, test_case);
  }
  SRunner* runner = srunner_create(suite);
  srunner_run_all(runner, CK_ENV);
  const int failures = srunner_ntests_failed(runner);
  srunner_free(runner);
  if (test_count == 0) std::fputs("no test belongs to that suite\n", stderr);
  if (failures > 0 || test_count == 0) return 1;
  return *has_skipped_test ? 77 : 0;
}

void skip_test(std::string_view reason) {
  std::puts(text::concat("SKIP: ", reason).c_str());
  throw SkippedTest();
}

std::string get_test_data_path(std::string_view relative_path) {
  const char* directory = std::getenv("TESSERA_TEST_DATA");
  if (directory == nullptr || *directory == '\0')
    skip_test(text::concat(relative_path, " needs TESSERA_TEST_DATA"));
  return text::concat(directory, '/', relative_path);
}

}  // namespace tessera::test
