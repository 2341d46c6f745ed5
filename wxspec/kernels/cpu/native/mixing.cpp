// The other half, which takes about as long.
#include "attention.h"
#include "columns.h"
#include "departure.h"
#include "edges.h"
#include "export.h"

EXPORT(attention_forward, attention, Forward)
EXPORT(attention_backward, attention, Backward)
EXPORT(columns_forward, columns, Forward)
EXPORT(columns_backward, columns, Backward)
EXPORT(departure_forward, departure, Forward)
EXPORT(departure_backward, departure, Backward)
EXPORT(edge_dots, edges, Dots)
EXPORT(edge_sums, edges, Sums)
