from gridagent.cli import main

main(prog_name="grid-agent")
