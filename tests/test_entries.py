"""Every argument of every public entry, in odd forms: the usual answer, or a clear error."""

import copy
import inspect

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import odd
import unsquare as us
from entries import ENTRIES

pytestmark = pytest.mark.filterwarnings("ignore::unsquare.ConvergenceWarning")

ARGUMENTS = [(name, key) for name, entry in ENTRIES.items() for key in entry.arguments]
ARRAYS = [pair for pair in ARGUMENTS if type(ENTRIES[pair[0]].arguments[pair[1]]) is np.ndarray]

# Records that the library fills in, base classes and type aliases: none is given a user's values.
PASSIVE = {"INSTRUCTION_SET", "Channel", "Operator", "ConvergenceWarning", "TooLargeError"}
PASSIVE |= {"Iterate", "LazyResult", "Result", "SpectralResult", "preprocess", "priors", "theory"}
PASSIVE |= {f"priors.{name}" for name in ("Denoiser", "Prior", "PriorLike", "Signals", "as_prior")}
PASSIVE |= {"theory.ExactRecoveryThresholds", "theory.FixedPoint", "theory.Trajectory"}
PASSIVE |= {"theory.LampPrediction", "theory.SpectralPrediction"}

# Words by which a message may call an argument.
ALSO_CALLED = {"a": "first", "estimate": "first", "b": "second", "truth": "second"}
ALSO_CALLED |= {"function": "denoises", "A": "matrix", "patterns": "intensities", "source": "array"}
TAKES_TEXT = {"progress", "patterns", "masks", "source"}  # A label, or a file's name.


def test_every_public_name_has_an_entry():
    public = set(us.__all__)
    public |= {f"priors.{name}" for name in us.priors.__all__}
    public |= {f"theory.{name}" for name in us.theory.__all__}
    for name, value in vars(us.preprocess).items():
        if name[0] != "_" and inspect.getmodule(value) is us.preprocess:
            public.add(f"preprocess.{name}")
    assert public - ENTRIES.keys() == PASSIVE


@pytest.mark.parametrize("name", ENTRIES)
def test_an_entry_gives_every_argument(name):
    assert name.startswith("theory.") or not ENTRIES[name].untried()
    assert np.isfinite(ENTRIES[name]()).all()


def outcome(name, key, value):
    """The answer, or None for a clear refusal. The value must come through unchanged."""
    before = copy.deepcopy(value)
    try:
        return ENTRIES[name](**{key: value})
    except (TypeError, ValueError) as error:
        odd.assert_clear(error)
        return None
    finally:
        np.testing.assert_equal(value, before)


def assert_alike(found, expected):
    assert (found is None) == (expected is None)
    if found is not None:
        expected = np.asarray(expected)
        size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        assert np.shape(found) == np.shape(expected)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * size)


@pytest.mark.parametrize(("name", "key"), ARRAYS)
@settings(max_examples=settings().max_examples // 5)
@given(data=st.data())
def test_type_layout_and_container_change_nothing(name, key, data):
    disguised, plain = data.draw(odd.disguises(ENTRIES[name].arguments[key]))
    assert_alike(outcome(name, key, disguised), outcome(name, key, plain))


@pytest.mark.parametrize(("name", "key"), ARGUMENTS)
def test_an_option_may_be_any_type_of_number(name, key):
    for value in odd.equivalents(ENTRIES[name].arguments[key]):
        assert_alike(ENTRIES[name](**{key: value}), ENTRIES[name]())


@pytest.mark.parametrize(("name", "key"), ARGUMENTS)
def test_nonsense_is_refused_by_name(name, key):
    for value in odd.nonsense(ENTRIES[name].arguments[key]):
        if key in TAKES_TEXT and isinstance(value, str):
            continue
        with pytest.raises((TypeError, ValueError)) as caught:
            ENTRIES[name](**{key: value})
        odd.assert_clear(caught.value, key, ALSO_CALLED.get(key, key))


@pytest.mark.parametrize(("name", "key"), ARGUMENTS)
def test_extremes_are_refused_or_give_finite_answers(name, key):
    for value in odd.extremes(ENTRIES[name].arguments[key]):
        if key in ("max_passes", "steps") and value > 1:  # These would be obeyed.
            continue
        found = outcome(name, key, value)
        assert found is None or np.isfinite(found).all(), value
