import asyncio

from gridconsole.control import nudges


def test_a_burst_is_one_nudge_and_what_follows_it_is_another():
    async def hear_bursts():
        sent = asyncio.Queue()
        followers = [nudges.Follower(each, lambda each=each: sent.put(each)) for each in (None, 7, 8)]
        for job_ids in ([7], [7], []):
            for follower in followers:
                follower.hear(job_ids)
        heard = [await sent.get(), await sent.get()]
        followers[0].hear([])
        heard.append(await sent.get())
        for follower in followers:
            follower.leave()
        return heard, sent.qsize()

    assert asyncio.run(hear_bursts()) == ([None, 7, None], 0) and not nudges._followers
