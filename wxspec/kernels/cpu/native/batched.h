// Matrix products sheet by sheet.
#pragma once

#include "products.h"

namespace batched {

struct Options {
  double left_is_turned, right_is_turned;
};

struct Product {
  Array left, right, result;

  void operator()(const Options& options) const {
    const Int m = result.rows, n = result.width, k = options.left_is_turned ? left.rows : left.width;
    const Int panels = ceil_div(n, PANEL);
    at::parallel_for(0, result.sheets * panels, ceil_div(1 << 12, m * k), [&](Int first, Int end) {
      const Tile turned(options.left_is_turned ? m : 0, k), panel(k, PANEL);
      for (Int item = first, held = -1; item < end; item++) {
        const Int sheet = item / panels, column = item % panels * PANEL, columns = std::min(PANEL, n - column);
        const Int own = left.sheets > 1 ? sheet : 0;
        const View given = left.sheet(own), b = right.sheet(sheet);
        if (options.left_is_turned && held != own) transpose(given, k, m, turned), held = own;
        if (options.right_is_turned) transpose(b.from(column, 0), columns, k, panel);
        else for (Int row = 0; row < k; row++) map(columns, panel[row], same, b[row] + column);
        const View a = options.left_is_turned ? turned : given, c = result.sheet(sheet).from(0, column);
        for (Int at = 0; at < k; at += DEPTH) multiply(m, columns, std::min(DEPTH, k - at), a.from(0, at), panel.from(at, 0), c, at);
      }
    });
  }
};

}  // namespace batched
