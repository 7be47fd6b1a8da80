from gridconsole.client.transport import Transport


class ReplayCalls(Transport):
    pass
