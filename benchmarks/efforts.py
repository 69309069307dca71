"""Compare `--effort low` and `--effort high` with AutoGluon's medium and best presets."""

from benchmarks.accuracy import ALL_TABLES, HARD_TABLES, PLAIN_TABLES, evaluate_tool, load_table
from benchmarks.common import print_header, print_row, run_sections

LARGE_TABLES = ("course_ratings", "diamonds", "flights")
# A fixed rule selects these, so that they cannot be chosen by their results.
HIGH_EFFORT_TABLES = [*PLAIN_TABLES, *HARD_TABLES][::3]


def compare_low_effort():
    """Print the error and time of each tool on the large tables."""
    tools = [("autogluon", ""), ("skrub", ""), ("ann-exp", "low"), ("ann-exp", "normal")]
    print_header("Table", "tool", "error", "seconds")
    for name in LARGE_TABLES:
        frame = load_table(name)
        for tool, effort in tools:
            error, seconds = evaluate_tool(tool, frame, ALL_TABLES[name], seed=0, effort=effort)
            print_row(name, f"{tool} {effort}".strip(), error, seconds)


def compare_high_effort():
    """Print the errors when AutoGluon's time limit is the time that ann-exp took."""
    print_header("Table", "ann-exp", "seconds", "AutoGluon `best_quality`", "seconds")
    for name in HIGH_EFFORT_TABLES:
        frame = load_table(name)
        spec = ALL_TABLES[name]
        error, seconds = evaluate_tool("ann-exp", frame, spec, seed=0, effort="high")
        peer_result = evaluate_tool("autogluon_best", frame, spec, seed=0, time_limit=seconds)
        print_row(name, error, seconds, *peer_result)


if __name__ == "__main__":
    run_sections(low=compare_low_effort, high=compare_high_effort)
