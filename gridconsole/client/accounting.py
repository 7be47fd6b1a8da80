from gridconsole.client.transport import Transport


class AccountingCalls(Transport):
    pass
