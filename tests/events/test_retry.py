from tephra_events.redis_log.retry import ExponentialBackoff


def test_the_delay_doubles_up_to_its_limit_and_starts_again_after_a_long_attempt():
    backoff = ExponentialBackoff(1, 5, reset_after_s=30)
    assert [backoff.delay_s, *map(backoff.step, (0, 30, 0, 0, 31, 0))] == [1, 2, 4, 5, 5, 1, 2]
