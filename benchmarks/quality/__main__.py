from benchmarks.command import run_subcommand

run_subcommand("quality")
