// The library's entry points. Each is handed its arrays and its options in the order of their members.
#pragma once

#include "arrays.h"

// Returns what went wrong, or null.
template <class Kernel, class Options>
const char* call(const Kernel* kernel, Int arrays, const Options* options) {
  static thread_local std::string failure;
  try {
    TORCH_CHECK(arrays * sizeof(Array) == sizeof(Kernel), "it is given ", arrays, " arrays");
    (*kernel)(*options);
    return nullptr;
  } catch (const std::exception& error) {
    return (failure = error.what()).c_str();
  }
}

#define EXPORT(name, family, Kernel)                                                                  \
  extern "C" __attribute__((visibility("default"))) const char* name(const family::Kernel* kernel, Int arrays, \
                                                                     const family::Options* options) { \
    return call(kernel, arrays, options);                                                             \
  }
