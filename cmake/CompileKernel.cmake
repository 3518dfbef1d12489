# Script: compiles SOURCE to a fat binary and writes STEM.cpp, which embeds it.
# Fat binaries are cached by content, so sanitizer and cross builds reuse the first build's.
cmake_minimum_required(VERSION 3.25)
cmake_path(GET STEM FILENAME name)
cmake_path(GET STEM PARENT_PATH folder)
file(MAKE_DIRECTORY "${folder}")

function(write_source storage data size)
  file(WRITE "${STEM}.cpp" "#include \"cuda/kernel_image.hpp\"
${storage}
namespace iw::cuda::kernels {
extern const KernelImage ${name};
const KernelImage ${name}{\"${name}\", ${data}, ${size}};
}
")
endfunction()

if(NOT NVCC OR NOT ARCHS)
  file(WRITE "${STEM}.d" "")
  write_source("" nullptr 0)
  return()
endif()

string(REPLACE "," ";" archs "${ARCHS}")
set(flags -std=c++20 -O3 --expt-relaxed-constexpr)
set(targets -Xfatbin=-compress-all)
foreach(arch IN LISTS archs)
  string(REGEX REPLACE "^90$" 90a arch "${arch}") # the same GPUs, with wgmma
  list(APPEND targets "-gencode=arch=compute_${arch},code=sm_${arch}")
endforeach()
list(GET archs -1 newest)
list(APPEND targets "-gencode=arch=compute_${newest},code=compute_${newest}")
set(includes "-I${ROOT}/src" "-I${ROOT}/include")

execute_process(COMMAND "${NVCC}" ${flags} ${includes} -arch=compute_${newest} -MM -MT "${STEM}.cpp" -MF "${STEM}.d"
                        "${SOURCE}" COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND "${NVCC}" --version OUTPUT_VARIABLE key)
file(READ "${STEM}.d" rule)
string(REGEX REPLACE "^[^\n]* : |\\\\\r?\n" " " rule "${rule}")
separate_arguments(inputs UNIX_COMMAND "${rule}")
foreach(input IN LISTS inputs)
  file(SHA256 "${input}" hash)
  string(APPEND key "${hash}")
endforeach()
string(SHA256 key "${key}${flags}${targets}")

set(fatbin "${CACHE_DIR}/${name}-${key}.fatbin")
file(MAKE_DIRECTORY "${CACHE_DIR}")
file(LOCK "${fatbin}.lock")
if(NOT EXISTS "${fatbin}")
  execute_process(COMMAND "${NVCC}" ${flags} ${includes} ${targets} --threads=2 -fatbin -o "${fatbin}.part" "${SOURCE}"
                  COMMAND_ERROR_IS_FATAL ANY)
  file(RENAME "${fatbin}.part" "${fatbin}")
endif()
file(COPY_FILE "${fatbin}" "${STEM}.fatbin")
file(SIZE "${fatbin}" size)

set(symbol "iw_fatbin_${name}")
if(AS_ARRAY)
  file(READ "${fatbin}" bytes HEX)
  string(REGEX REPLACE "(................................)" "\\1\n" bytes "${bytes}")
  string(REGEX REPLACE "([0-9a-f][0-9a-f])" "0x\\1," bytes "${bytes}")
  write_source("alignas(64) static const unsigned char ${symbol}[] = {${bytes}};" ${symbol} ${size})
else()
  write_source("// ${key}
#ifdef _WIN32
#define READ_ONLY \".section .rdata,\\\"dr\\\"\\n\"
#else
#define READ_ONLY \".section .rodata\\n\"
#endif
asm(READ_ONLY \".balign 64\\n${symbol}:\\n.incbin \\\"${STEM}.fatbin\\\"\\n.text\");
extern \"C\" const unsigned char ${symbol}[];" ${symbol} ${size})
endif()
