from gridconsole.client.transport import Transport


class TuningCalls(Transport):
    pass
