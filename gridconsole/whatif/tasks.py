from gridconsole.ledger import chores
from gridconsole.whatif import services, study

chores.WORK[services.REPLAY] = study.run
