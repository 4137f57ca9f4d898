import pytest

from reference import DIRECTORY, PAGES, render


@pytest.mark.parametrize("name", PAGES)
def test_the_reference_is_up_to_date(name):
    assert (DIRECTORY / name).read_text() == render(name), "run `make docs`"
