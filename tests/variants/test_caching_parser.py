from workbench.structure.parse import MODEL, Parse
from workbench.variants.token_attributes import CachingParser


class RecordingParser:
    def __init__(self):
        self.parsed_names = []

    def parse(self, names):
        self.parsed_names += names
        return [Parse(name, (), 1.0, MODEL) for name in names]


def test_parses_are_reused_only_within_the_caching_block():
    recorder = RecordingParser()
    parser = CachingParser(recorder)
    with parser.caching():
        parser.parse(["a", "b"])
        assert [parse.text for parse in parser.parse(["c", "b", "a"])] == ["c", "b", "a"]
    assert recorder.parsed_names == ["a", "b", "c"]
    parser.parse(["a"])
    assert recorder.parsed_names == ["a", "b", "c", "a"]
