"""What a runner does with files around a task, all of it as the job's account."""
