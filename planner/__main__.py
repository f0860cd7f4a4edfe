from planner.cli import command

command()
