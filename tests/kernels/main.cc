#include "support/suite.h"

int main(int, char** argv) { return tessera::test::run_tests(argv[1]); }
