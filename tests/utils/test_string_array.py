import numpy as np
import pytest

from workbench.utils.string_array import StringArray


@pytest.mark.parametrize("texts", [[], [""], ["a", "", "é青", "😀", "\ud83d", "\ude00", "z", ""]])
def test_strings_of_any_byte_width_round_trip(texts):
    assert StringArray.from_texts(texts).take(np.arange(len(texts))) == texts
