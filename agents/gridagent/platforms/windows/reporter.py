"""The program that the service has each login start."""

from gridagent.platforms.windows.input import report

if __name__ == "__main__":
    report()
