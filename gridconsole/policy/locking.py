from gridconsole.pools.models import Pool


def lock_pool(pool_id: int) -> Pool:
    """Makes changes to a pool's policy, bookings and self-tuning take turns, until the transaction ends.

    With `no_key`, jobs and intents that refer to the pool do not wait.
    """
    return Pool.objects.select_for_update(no_key=True).get(id=pool_id)
