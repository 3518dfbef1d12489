#include <windows.h>
// After windows.h, which it needs.
#include <shellapi.h>

#include <cstdlib>

#include "arguments.hpp"
#include "text.hpp"

namespace cli {

std::vector<std::string> utf8_arguments(int /*argc*/, char** /*argv*/) {
  static const UINT code_page = GetConsoleOutputCP();
  if (SetConsoleOutputCP(CP_UTF8) != 0) std::atexit([] { SetConsoleOutputCP(code_page); });

  // argv has lost whatever the system's code page lacks.
  int count = 0;
  wchar_t** wide = CommandLineToArgvW(GetCommandLineW(), &count);
  std::vector<std::string> arguments;
  for (int i = 1; i < count; ++i) arguments.push_back(from_path(wide[i]));
  LocalFree(wide);
  return arguments;
}

}  // namespace cli
