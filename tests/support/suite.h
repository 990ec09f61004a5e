// Check, for C++: a test registers itself, and an exception that leaves it is its failure.
#pragma once

#include <check.h>
// It would replace the streams' fail().
#undef fail

#include <string>
#include <string_view>

#include "tessera/tensor/error.h"

namespace tessera::test {

bool add_test(const char* name, const char* file, int line, void (*body)());
/// Runs the tests of the source file whose stem is `suite_name`, or all tests if that is null.
/// Returns the exit status, which is 77, for "skipped", if a test was skipped and none failed.
int run_tests(const char* suite_name);
/// Ends the current test, and prints `reason`.
[[noreturn]] void skip_test(std::string_view reason);
/// Skips the test if TESSERA_TEST_DATA is unset.
std::string get_test_data_path(std::string_view relative_path);

/// Fails unless `action` throws an Error whose message contains `expected`.
template <typename Action>
void expect_error(std::string_view expected, Action&& action) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(expected) != std::string_view::npos) return;
    throw_error("expected an error with '", expected, "', but got '", error.what(), "'");
  }
  throw_error("expected an error with '", expected, "', but there was none");
}

}  // namespace tessera::test

/// CK_RUN_CASE=name runs one.
#define TEST(name)                                                                             \
  static void name();                                                                          \
  static const bool name##_added = ::tessera::test::add_test(#name, __FILE__, __LINE__, name); \
  static void name()

/// Unlike ck_assert, it costs nothing when it holds. What follows the condition is the message.
#define EXPECT(condition, ...)                                                     \
  ((condition) ? void()                                                            \
               : ::tessera::throw_error(__FILE__, ':', __LINE__, ": ", #condition, \
                                        ' ' __VA_OPT__(, ) __VA_ARGS__))
