// Says which copies of the core this processor can run. Built without any extension itself.
#include <pybind11/pybind11.h>

namespace {

pybind11::list instruction_sets() {
  pybind11::list names;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
      names.append("avx512");
    }
    names.append("avx2");
  }
#endif
  names.append("baseline");
  return names;
}

}  // namespace

PYBIND11_MODULE(_cpu, module) { module.def("instruction_sets", instruction_sets); }
