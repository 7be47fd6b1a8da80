"""What a running task offers to its owner's callers: shells, its ports and, if it is a worker, answers.

All of it is done by the runner, which has the job's account, cores and cgroup, and no more rights than the task.
"""
