"""The rows of the benchmark as the Markdown tables of docs/performance.md."""

import statistics
from typing import Any

Row = dict[str, Any]


def tables(rows: list[Row]) -> str:
    compared = [row for row in rows if row["baseline"]]
    parts = [
        _table("Training step", [_compared(row) for row in rows if row["mode"] == "train"]),
        _table("Under torch.compile", [_compiled(row) for row in rows if "ours compiled" in row["variants"]]),
        _table("Forecast step", [_compared(row) for row in compared if row["mode"] == "forecast"]),
        _table("Four times the points", [_growth(row, rows) for row in rows if row["size"] == "larger"]),
        _table("At 0.25°", [_full_grid(row) for row in rows if row["size"] == "0.25°"]),
    ]
    peers = [row for row in compared if "peer" in row["variants"] and row["model"] != "transforms"]
    for mode, precision in dict.fromkeys((row["mode"], row["precision"]) for row in peers):
        speedups = [row["speedup"] for row in peers if (row["mode"], row["precision"]) == (mode, precision)]
        parts.append(f"Geometric mean, {mode} in {precision}: {statistics.geometric_mean(speedups):.2f}×")
    return "\n\n".join(filter(None, parts))


def _compared(row: Row) -> dict[str, str]:
    ours, other = row["variants"]["ours"], row["variants"].get("peer") or row["variants"].get("plain")
    return {
        "Model": row["model"],
        "Size": f"batch {row['batch']}" if row["size"] == "batch" else row["size"],
        "Baseline": "original" if "peer" in row["variants"] else "as written" * bool(other),
        "Ours": _seconds(ours),
        "Baseline's": _seconds(other) if row["baseline"] else "fails" * bool(other),
        "Speed-up": _times(row["speedup"]) + (f" ±{row['speedup_error']:.0%}" if row["baseline"] else ""),
        "Memory": _megabytes(ours),
        "Of baseline's": _times(row["memory_ratio"]),
        "Floor share": f"{row['floor_share']:.2f}",
        "Over as written": _times(row["gain_over_no_optimize"]),
    }


def _compiled(row: Row) -> dict[str, str]:
    ours, peer = row["variants"]["ours compiled"], row["variants"].get("peer compiled", {})
    works = "seconds" in peer
    return {
        "Model": row["model"],
        "Ours": _seconds(ours),
        "Compiling": f"{ours['compile_seconds']:.0f} s",
        "Speed-up": _times(row["compiled"]["speedup"]),
        "Memory of baseline's": _times(row["compiled"]["memory_ratio"]),
        "Floor share": f"{ours['floor_share']:.2f}",
        "Original, compiled": _seconds(peer) if works else "fails" * bool(peer),
        "Its compiling": f"{peer['compile_seconds']:.0f} s" if works else "",
        "Speed-up over that": _times(row["compiled"]["speedup_over_compiled_peer"]),
    }


def _growth(larger: Row, rows: list[Row]) -> dict[str, str]:
    same = (
        row
        for row in rows
        if (row["model"], row["mode"], row["size"]) == (larger["model"], larger["mode"], "base")
    )
    if (base := next(same, None)) is None:
        return {}
    before, after = (row["variants"]["ours"] for row in (base, larger))
    return {
        "Model": larger["model"],
        "Step": larger["mode"],
        "Time": _times(after["seconds"] / before["seconds"]),
        "At equal matrix rate": _times(
            after["seconds"] * larger["matrix_rate"] / (before["seconds"] * base["matrix_rate"])
        ),
        "Memory": _times(after["memory_bytes"] / before["memory_bytes"]),
    }


def _full_grid(row: Row) -> dict[str, str]:
    ours = row["variants"]["ours"]
    return {
        "Model": row["model"],
        "First forecast step": f"{ours['seconds']:.3g} s",
        "Whole process": _megabytes(ours),
    }


def _seconds(figures: Row) -> str:
    return f"{figures['seconds']:.3g} s"


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}×"


def _megabytes(figures: Row) -> str:
    return f"{figures['memory_bytes'] / 1e6:,.0f} MB"


def _table(title: str, rows: list[dict[str, str]]) -> str:
    if not (rows := [row for row in rows if row]):
        return ""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
    return "\n".join([f"{title}:", "", *("| " + " | ".join(line) + " |" for line in lines)])
