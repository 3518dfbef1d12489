# Script: compiles SOURCE to a fat binary and writes STEM.cpp, which embeds it.
# Fat binaries are cached by content, so sanitizer and cross builds reuse the first build's.
cmake_minimum_required(VERSION 3.25)
cmake_path(GET STEM FILENAME name)
cmake_path(GET STEM PARENT_PATH folder)
file(MAKE_DIRECTORY "${folder}")

function(write_source storage data portable)
  file(WRITE "${STEM}.cpp" "#include \"cuda/kernel_image.hpp\"
${storage}
namespace iw::cuda::kernels {
extern const KernelImage ${name};
const KernelImage ${name}{\"${name}\", ${data}, ${portable}};
}
")
endfunction()

if(NOT NVCC OR NOT ARCHS)
  file(WRITE "${STEM}.d" "")
  write_source("" nullptr nullptr)
  return()
endif()

string(REPLACE "," ";" archs "${ARCHS}")
set(flags -std=c++20 -O3 --expt-relaxed-constexpr -Xfatbin=-compress-all)
set(includes "-I${ROOT}/src" "-I${ROOT}/include")
list(GET archs -1 last)
list(TRANSFORM archs REPLACE "-real$" "")
list(GET archs -1 newest)
set(targets "")
foreach(arch IN LISTS archs)
  string(REGEX REPLACE "^90$" 90a arch "${arch}") # the same GPUs, with wgmma
  list(APPEND targets "-gencode=arch=compute_${arch},code=sm_${arch}")
endforeach()
if(last STREQUAL newest)
  list(APPEND targets "-gencode=arch=compute_${newest},code=compute_${newest}")
endif()

execute_process(COMMAND "${NVCC}" ${flags} ${includes} -arch=compute_${newest} -MM -MT "${STEM}.cpp" -MF "${STEM}.d"
                        "${SOURCE}" COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND "${NVCC}" --version OUTPUT_VARIABLE contents)
file(READ "${STEM}.d" rule)
string(REGEX REPLACE "^[^\n]* : |\\\\\r?\n" " " rule "${rule}")
separate_arguments(inputs UNIX_COMMAND "${rule}")
set(is_portable TRUE)
foreach(input IN LISTS inputs)
  file(SHA256 "${input}" hash)
  string(APPEND contents "${hash}")
  file(STRINGS "${input}" guards REGEX "^#ifdef __CUDA_ARCH_FEAT_SM90_ALL")
  if(guards AND input MATCHES "\\.cuh$")
    set(is_portable FALSE)
  endif()
endforeach()

# embed(<symbol> <nvcc's targets>...): adds the array to `storage`.
function(embed symbol)
  string(SHA256 key "${contents}${flags}${ARGN}")
  set(fatbin "${CACHE_DIR}/${name}-${key}.fatbin")
  file(MAKE_DIRECTORY "${CACHE_DIR}")
  file(LOCK "${fatbin}.lock")
  if(NOT EXISTS "${fatbin}")
    execute_process(COMMAND "${NVCC}" ${flags} ${includes} ${ARGN} --threads=2 -fatbin -o "${fatbin}.part" "${SOURCE}"
                    COMMAND_ERROR_IS_FATAL ANY)
    file(RENAME "${fatbin}.part" "${fatbin}")
  endif()
  file(COPY_FILE "${fatbin}" "${folder}/${symbol}.fatbin")

  if(AS_ARRAY)
    file(READ "${fatbin}" bytes HEX)
    string(REGEX REPLACE "(................................)" "\\1\n" bytes "${bytes}")
    string(REGEX REPLACE "([0-9a-f][0-9a-f])" "0x\\1," bytes "${bytes}")
    string(APPEND storage "alignas(64) static const unsigned char ${symbol}[] = {${bytes}};\n")
  else()
    string(APPEND storage "// ${key}
#ifdef _WIN32
#define READ_ONLY \".section .rdata,\\\"dr\\\"\\n\"
#else
#define READ_ONLY \".section .rodata\\n\"
#endif
asm(READ_ONLY \".balign 64\\n${symbol}:\\n.incbin \\\"${folder}/${symbol}.fatbin\\\"\\n.text\");
extern \"C\" const unsigned char ${symbol}[];\n")
  endif()
  set(storage "${storage}" PARENT_SCOPE)
endfunction()

set(storage "")
embed(iw_${name} ${targets})
if(is_portable)
  write_source("${storage}" iw_${name} iw_${name})
elseif(PORTABLE AND 90 IN_LIST archs)
  embed(iw_portable_${name} -gencode=arch=compute_90,code=sm_90)
  write_source("${storage}" iw_${name} iw_portable_${name})
else()
  write_source("${storage}" iw_${name} nullptr)
endif()
