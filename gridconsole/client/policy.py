from gridconsole.client.transport import Transport


class PolicyCalls(Transport):
    pass
