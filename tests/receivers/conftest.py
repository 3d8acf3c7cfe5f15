import numpy as np
import pytest

from toys import half_db, tones, trained_cnn, worst_case

_LEAST_DB = "worst-case.min-power.least_db"


@pytest.fixture(scope="module")
def plain(short_far_search):
    """The worst case of the small CNN as a torch module, on 40 tones."""
    return worst_case(trained_cnn(), tones(40))


@pytest.fixture(scope="module")
def plain_db(plain):
    return half_db(plain)


@pytest.fixture(scope="module")
def assert_as_the_module(plain):
    """Check an audit of the same network in another form, frame by frame.

    A change in the last bit sends the search of about one frame in eight to another local optimum.
    """

    def check(result):
        differences_db = np.array(result.frames[_LEAST_DB], float) - plain.frames[_LEAST_DB]
        assert (abs(differences_db) < 0.05).mean() >= 0.75
        assert abs(differences_db.mean()) < 0.25
        assert result.record["notes"] == []

    return check
