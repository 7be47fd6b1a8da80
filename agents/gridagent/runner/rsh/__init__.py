"""How a task on several nodes runs commands on its others.

    grid-rsh ──FIFOs── runner ── agent ── web ── Redis ── web ── agent ── runner ──pipes── command

Both runners have the job's account. Everything between them passes packets on unread, and may lose them.
"""
