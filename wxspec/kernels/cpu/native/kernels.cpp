// The library's entry points. Each is handed its arrays and its options in the order of their members.
#include "attention.h"
#include "channels.h"
#include "columns.h"
#include "dense.h"
#include "departure.h"
#include "edges.h"
#include "instance_norm.h"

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

EXPORT(dense_forward, dense, Forward)
EXPORT(dense_backward, dense, Backward)
EXPORT(attention_forward, attention, Forward)
EXPORT(attention_backward, attention, Backward)
EXPORT(join_channels, channels, Join)
EXPORT(columns_forward, columns, Forward)
EXPORT(columns_backward, columns, Backward)
EXPORT(departure_forward, departure, Forward)
EXPORT(departure_backward, departure, Backward)
EXPORT(edge_dots, edges, Dots)
EXPORT(edge_sums, edges, Sums)
EXPORT(instance_norm_forward, instance_norm, Forward)
EXPORT(instance_norm_backward, instance_norm, Backward)
