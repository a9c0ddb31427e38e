import pytest

from loopwarden.client.retries import retry


def failing_with(*errors):
    left = [*errors]

    async def attempt():
        if left:
            raise left.pop(0)
        return "done"

    return attempt


async def test_it_tries_until_there_is_a_result_and_reports_each_error():
    errors, seen = [TimeoutError(), KeyError()], []
    attempt = failing_with(*errors)
    assert (
        await retry(attempt, on=(TimeoutError, KeyError), pause=0, on_error=seen.append) == "done"
    )
    assert seen == errors


async def test_other_errors_are_raised():
    with pytest.raises(KeyError):
        await retry(failing_with(KeyError()), on=TimeoutError, pause=0, on_error=print)


async def test_the_error_handler_can_give_up():
    def give_up(error):
        raise error

    with pytest.raises(TimeoutError):
        await retry(failing_with(TimeoutError()), on=TimeoutError, pause=0, on_error=give_up)
