from gridconsole.client.transport import Transport


class BookingCalls(Transport):
    pass
