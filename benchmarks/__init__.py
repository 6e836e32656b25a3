"""The commands behind every published figure: `python -m benchmarks.COMMAND SUBCOMMAND`.

The commands are the packages quality, speed, answers, indexing, service and papers. To add a
sub-command, add one file to its package. Nothing else needs to know of it:

    '''What it measures, in one line. The rest of the docstring is its --help.'''

    def main() -> None:
        given = parser_for(__doc__, "data", "limit").parse_args()
        print_header(["set", "nDCG@10"])
        print_row("lotte", 0.765)

The file `quality/own_vectors.py` is `quality own-vectors`, and a file whose name starts with `_` is
a helper. `command` has the parser and the tables, `sets` the labelled sets, `passages` generated
text, and `checkouts` times code in another process or release. Nothing here imports the tests:
a benchmark that needs a search server takes `--es URL`.
"""
