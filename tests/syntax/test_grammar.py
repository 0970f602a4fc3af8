"""The table in grammar.json is the one that Lark makes from grammar.lark. Run this to renew it."""

import json
from pathlib import Path

import lark
from lark.lexer import Lexer
from lark.parsers.lalr_analysis import Shift

from genstory.syntax import lalr

FOLDER = Path(lalr.__file__).parent


class NoLexer(Lexer):
    def __init__(self, configuration):
        pass

    def lex(self, text):
        raise NotImplementedError


def record(rule):
    name, passes_one = rule.alias or rule.origin.name, rule.options.expand1 and not rule.alias
    return lalr.Rule(str(rule.origin.name), len(rule.expansion), str(name), passes_one)


def table_text():
    """The states are numbered in the order in which they are reached, which Lark's are not."""
    grammar = (FOLDER / "grammar.lark").read_text("utf-8")
    parser = lark.Lark(grammar, parser="lalr", lexer=NoLexer, start=lalr.START)
    table = parser.parser.parser.parser.parse_table
    order, lines = [table.start_states[lalr.START]], []
    for state in order:
        shifts, reductions = {}, {}
        for kind, (action, target) in sorted(table.states[state].items()):
            if action is Shift:
                order += [] if target in order else [target]
                shifts[kind] = order.index(target)
            else:
                reductions.setdefault(record(target), []).append(kind)
        rules = [(rule, " ".join(kinds)) for rule, kinds in reductions.items()]
        lines.append(json.dumps([shifts, rules], separators=(",", ":")))
    return "[\n" + ",\n".join(lines) + "\n]\n"


def test_the_table_is_the_grammars():
    assert (FOLDER / "grammar.json").read_text("utf-8") == table_text(), "Run make grammar."


if __name__ == "__main__":
    (FOLDER / "grammar.json").write_text(table_text(), "utf-8", newline="\n")
