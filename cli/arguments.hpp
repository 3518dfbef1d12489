#pragma once

#include <string>
#include <vector>

namespace cli {

/// The arguments after the program's name, in UTF-8. On Windows, also has the console show UTF-8 until exit.
std::vector<std::string> utf8_arguments(int argc, char** argv);

}  // namespace cli
