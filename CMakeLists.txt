cmake_minimum_required(VERSION 3.20)
project(unsquare LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

list(APPEND CMAKE_PREFIX_PATH $ENV{CONDA_PREFIX} $ENV{HOMEBREW_PREFIX})
find_path(FFTW_INCLUDE_DIR fftw3.h)
find_library(FFTW_DOUBLE fftw3)
find_library(FFTW_SINGLE fftw3f)
# Only to lock the planner and keep it to one thread; the transforms run on our own threads.
find_library(FFTW_DOUBLE_THREADS fftw3_threads)
find_library(FFTW_SINGLE_THREADS fftw3f_threads)
if(NOT (FFTW_INCLUDE_DIR AND FFTW_DOUBLE AND FFTW_SINGLE AND FFTW_DOUBLE_THREADS
        AND FFTW_SINGLE_THREADS))
  message(FATAL_ERROR
    "unsquare needs FFTW 3.3.6 or later in single and double precision, with its header and its "
    "threads libraries. Install it with:\n"
    "  Debian, Ubuntu:  sudo apt-get install libfftw3-dev\n"
    "  Fedora:          sudo dnf install fftw-devel\n"
    "  Homebrew:        brew install fftw\n"
    "  conda:           conda install -c conda-forge fftw\n"
    "If it is installed somewhere unusual, add that folder to CMAKE_PREFIX_PATH.")
endif()

find_package(Threads REQUIRED)

# FFTW has this from 3.3.9. It is optional, since long-lived systems ship older versions.
include(CheckCXXSymbolExists)
include(CMakePushCheckState)
set(FFTW_LIBRARIES ${FFTW_DOUBLE_THREADS} ${FFTW_SINGLE_THREADS} ${FFTW_DOUBLE} ${FFTW_SINGLE})
cmake_push_check_state(RESET)
set(CMAKE_REQUIRED_INCLUDES ${FFTW_INCLUDE_DIR})
set(CMAKE_REQUIRED_LIBRARIES ${FFTW_LIBRARIES} Threads::Threads)
check_cxx_symbol_exists(fftw_planner_nthreads fftw3.h FFTW_TELLS_THREADS)
cmake_pop_check_state()
set(FFTW_OPTIONS $<$<BOOL:${FFTW_TELLS_THREADS}>:-DUNSQUARE_FFTW_TELLS_THREADS>)
set_source_files_properties(cpp/unsquare/fft/fftw_plan.cpp PROPERTIES COMPILE_OPTIONS ${FFTW_OPTIONS})

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
# Only the pinned build requirement will do, not whichever Eigen the system has.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "from importlib.metadata import distribution as d; print(d('cmeel-eigen').locate_file('cmeel.prefix'))"
  OUTPUT_VARIABLE EIGEN_PREFIX OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
unset(Eigen3_DIR CACHE)
find_package(Eigen3 CONFIG REQUIRED PATHS ${EIGEN_PREFIX} NO_DEFAULT_PATH)

file(GLOB_RECURSE CORE_SOURCES CONFIGURE_DEPENDS cpp/*.cpp)
list(FILTER CORE_SOURCES EXCLUDE REGEX "/cpu\\.cpp$")
# The bindings are compiled as one file, since each would instantiate much the same of pybind11.
set(BINDINGS ${CORE_SOURCES})
list(FILTER BINDINGS INCLUDE REGEX "/cpp/bindings/[^/]*$")
set_source_files_properties(${BINDINGS} PROPERTIES UNITY_GROUP bindings)

# GCC 12 warns falsely inside its own AVX-512 header, as Eigen uses it.
set(GCC_OPTIONS -fcx-limited-range -Wno-uninitialized -Wno-maybe-uninitialized -Wno-array-bounds)

# Generic tuning copies packs in 16-byte pieces, which stalls the loads that follow.
set(OPTIONS_avx2 -mavx2 -mfma -mtune=skylake)
set(OPTIONS_avx512 -mavx2 -mfma -mavx512f -mavx512dq -mavx512vl -mavx512bw -mtune=skylake-avx512
    -mprefer-vector-width=512)

# Ask the compiler: on macOS, CMAKE_SYSTEM_PROCESSOR names the host even in a cross-build.
check_cxx_symbol_exists(__x86_64__ "" TARGET_IS_X86_64)
set(KNOWN_ISAS baseline)
if(TARGET_IS_X86_64)
  list(APPEND KNOWN_ISAS avx2 avx512)
endif()
set(UNSQUARE_ISAS "${KNOWN_ISAS}" CACHE STRING "Instruction sets to build the core for")

# Each instruction set gets a whole module of its own, so no inline function compiled for one can
# be linked into another. Python imports the best that the processor runs.
foreach(name IN LISTS UNSQUARE_ISAS)
  if(NOT name IN_LIST KNOWN_ISAS)
    message(FATAL_ERROR "UNSQUARE_ISAS has '${name}'; this target has ${KNOWN_ISAS}")
  endif()
  pybind11_add_module(_core_${name} NO_EXTRAS ${CORE_SOURCES})
  set_target_properties(_core_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_include_directories(_core_${name} PRIVATE cpp)
  target_include_directories(_core_${name} SYSTEM PRIVATE ${FFTW_INCLUDE_DIR})
  target_compile_definitions(_core_${name} PRIVATE UNSQUARE_MODULE=_core_${name} EIGEN_MPL2_ONLY)
  target_compile_options(_core_${name} PRIVATE ${OPTIONS_${name}} -Wall -Wextra -Wno-psabi
                         -ffp-contract=fast -fno-math-errno
                         "$<$<CXX_COMPILER_ID:GNU>:${GCC_OPTIONS}>")
  target_link_libraries(_core_${name} PRIVATE Eigen3::Eigen Threads::Threads ${FFTW_LIBRARIES})
  install(TARGETS _core_${name} DESTINATION unsquare)
endforeach()

pybind11_add_module(_cpu NO_EXTRAS cpp/bindings/cpu.cpp)
install(TARGETS _cpu DESTINATION unsquare)

# How scripts/lint is to parse the sources.
list(GET UNSQUARE_ISAS 0 FIRST_ISA)
file(GENERATE OUTPUT tidy-flags.txt CONTENT
  "-std=c++20 -DUNSQUARE_MODULE=_core ${FFTW_OPTIONS} -I\"${CMAKE_SOURCE_DIR}/cpp\" -isystem \"$<JOIN:$<FILTER:$<TARGET_PROPERTY:_core_${FIRST_ISA},INCLUDE_DIRECTORIES>,EXCLUDE,/cpp$|^/usr/include$>,\" -isystem \">\"\n")
