from gridconsole.launcher.cli import main

main(prog_name="gridconsole")
