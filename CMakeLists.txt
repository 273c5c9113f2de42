cmake_minimum_required(VERSION 3.20)
project(parlai_concepts LANGUAGES NONE)

install(FILES parlai_agents/startup/parlai_concepts.pth
              parlai_agents/startup/_parlai_concepts_hook.py DESTINATION .)

# Without a working compiler the package is built all the same, and the PyTorch twins run.
include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER AND NOT WIN32)
  enable_language(CXX)
  set(CSRC ${CMAKE_CURRENT_SOURCE_DIR}/parlai_concepts/ops/csrc)
  set(KERNELS ${CSRC}/cpu.cpp ${CSRC}/logits.cpp)
  set(AVX512_KERNELS ${CSRC}/edges.cpp ${CSRC}/products.cpp)
  set(AVX512 -march=x86-64-v4 -mprefer-vector-width=512)
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  try_compile(KERNELS_COMPILE ${CMAKE_BINARY_DIR}/trial SOURCES ${KERNELS} CXX_STANDARD 17)
  try_compile(AVX512_COMPILES ${CMAKE_BINARY_DIR}/trial_avx512 SOURCES ${AVX512_KERNELS}
              COMPILE_DEFINITIONS ${AVX512} CXX_STANDARD 17)
  unset(CMAKE_TRY_COMPILE_TARGET_TYPE)
endif()

function(add_kernels name)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES CXX_STANDARD 17 PREFIX lib SUFFIX .so)
  target_compile_options(${name} PRIVATE -O3 -fno-math-errno -fno-trapping-math
                         -ffp-contract=fast -fopenmp-simd -Wno-psabi)
  # Only GCC's OpenMP runtime is the one that torch has already loaded.
  if(OpenMP_CXX_FOUND AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    target_link_libraries(${name} PRIVATE OpenMP::OpenMP_CXX)
  endif()
  install(TARGETS ${name} DESTINATION parlai_concepts/ops)
endfunction()

if(KERNELS_COMPILE)
  find_package(OpenMP)
  add_kernels(concept_ops ${KERNELS})
  # A processor with AVX-512 loads this one instead.
  if(AVX512_COMPILES)
    add_kernels(concept_ops_avx512 ${KERNELS} ${AVX512_KERNELS})
    target_compile_options(concept_ops_avx512 PRIVATE ${AVX512})
  endif()
endif()
