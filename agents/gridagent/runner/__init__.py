"""The process that runs one claim's tasks, as the job's account.

That account may be unable to read this Python, so nothing here may import anything once privileges are dropped.
"""
