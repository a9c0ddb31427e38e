import pytest

from loopwarden.client import LoopDetector
from loopwarden.schemas import InvalidPolicy


def after(actions, states=None, **settings):
    detector = LoopDetector(**settings)
    for action, state in zip(actions, states or range(len(actions)), strict=True):
        detector.add_action(action, state)
    return detector


def test_a_new_detector_has_its_defaults_and_finds_nothing():
    detector = LoopDetector()
    assert (detector.max_repetitions, detector.window_size) == (3, 5)
    assert detector.detect_repetition_loop() is False
    assert detector.detect_state_cycle() == 0
    assert detector.should_terminate() is False


@pytest.mark.parametrize(
    ("actions", "settings", "expected"),
    [
        ("aaa", {"max_repetitions": 3}, True),
        ("aa", {}, False),
        ("aabaa", {}, False),
        ("baaa", {}, True),
        ("aaabc", {}, True),
        ("aaabcd", {}, False),  # the run has begun to leave the window
        ("aaaa", {"max_repetitions": 4, "window_size": 3}, False),
        ("a", {"max_repetitions": 1}, True),
    ],
)
def test_repetition(actions, settings, expected):
    detector = after(actions, **settings)
    assert detector.detect_repetition_loop() is expected
    assert detector.should_terminate() is expected


@pytest.mark.parametrize(
    ("states", "length"),
    [
        ("xyz", 0),
        ("xx", 1),
        ("xyzx", 3),
        ("xyxzwx", 3),  # from the latest visit
        ("xyxz", 0),
        ([("hall", 1), ("cellar", 1), ("hall", 1)], 2),
        ([None, 0, None], 2),
        ([-1, -2], 0),  # these two have the same hash
        ([*range(300), 0], 300),  # the window limits repetition only
    ],
)
def test_state_cycle(states, length):
    detector = after([f"step {n}" for n in range(len(states))], states)
    assert detector.detect_state_cycle() == length
    assert detector.should_terminate() is (length > 0)


def test_the_history_can_be_read():
    detector = after(["left", "right"], [1, 2])
    assert (detector.action_history, detector.state_fingerprints) == (["left", "right"], [1, 2])


def test_a_bad_setting_is_named():
    with pytest.raises(InvalidPolicy, match="max_repetitions is 0"):
        LoopDetector(max_repetitions=0)
