// One half of the kernels. The halves are compiled at the same time.
#include "batched.h"
#include "channels.h"
#include "convolution.h"
#include "dense.h"
#include "export.h"
#include "instance_norm.h"

EXPORT(dense_forward, dense, Forward)
EXPORT(dense_backward, dense, Backward)
EXPORT(batched_product, batched, Product)
EXPORT(convolution_weight_backward, convolution, WeightBackward)
EXPORT(join_channels, channels, Join)
EXPORT(pick_channels, channels, Pick)
EXPORT(unpick_channels, channels, Unpick)
EXPORT(instance_norm_forward, instance_norm, Forward)
EXPORT(instance_norm_backward, instance_norm, Backward)
