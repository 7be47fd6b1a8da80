from gridconsole.client.transport import Transport


class HistoryCalls(Transport):
    pass
